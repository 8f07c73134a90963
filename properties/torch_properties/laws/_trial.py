"""One case under one property. A law speaks to torch only through a trial, in source text that is run and kept."""

from collections.abc import Callable, Mapping
from typing import Any

from packaging.version import Version

from torch_strategies.case import Case, TensorSpec
from torch_strategies.dtype import DTYPES
from torch_strategies.entry import Op
from torch_strategies.source import call_source, module_source, observed_source
from torch_strategies.style import GRAIN
from torch_strategies.traits import largest

from ..compare.leaves import Leaf, leaves
from ._failure import Absorbed, Failed, Failure, Skipped, error_failure, is_absent, is_internal, refusal
from ._law import Target
from ._program import ORDINARY_ERRORS, Program, Step

# Gives the ids of the known bugs that a failure is, and narrows its elements to those that are none of them.
Recogniser = Callable[[Case, Failure], tuple[list[str], Any]]


class Trial:
    """`ordinary` marks the plain case of a dtype. `watch` sees each step, with its check, before it runs."""

    def __init__(
        self,
        target: Target,
        case: Case,
        recognise: Recogniser | None = None,
        ordinary: bool = False,
        watch: Callable[[str, str, str], None] | None = None,
    ) -> None:
        self.target, self.op, self.case, self.setup, self.device = target, target.op, case, case.setup, target.device
        self.recognise, self.ordinary, self.watch = recognise, ordinary, watch
        self.program = Program(self.op.objects)
        self.value = self.program.value
        self.comparisons = 0
        self.ratios: list[float] = []
        self.known: set[str] = set()
        self.remarks: list[str] = []
        # torch.manual_seed also prepares every kind of accelerator, which takes longer than most ops.
        seeded = "torch.default_generator" if self.device == "cpu" else "torch"
        self.seeding = f"{seeded}.manual_seed({self.setup.get('seed', 0):d})\n" if self.op.is_random(case) else ""

    def start(self) -> None:
        """Make the case's tensors, and its module if it has one."""
        if largest(self.case) > GRAIN:
            self.do("torch.set_num_threads(2)")
        needs_grad = self.setup.get("grad", ())
        for name, spec in self.case.tensors.items():
            if spec.layout.shares:
                self.do(f"{name} = {spec.layout.shares}.detach()" + ".requires_grad_()" * (name in needs_grad), name)
            else:
                self.bind(name, spec, requires_grad=name in needs_grad)
        if self.op.kind == "module":
            mode = "" if self.case.training else ".eval()"
            self.baseline("module", module_source(self.op, self.case) + mode, "the constructor")

    def bind(self, name: str, spec: TensorSpec, *, requires_grad: bool = False, device: str | None = None) -> str:
        device = device or self.device
        self._execute(Step((name,), "", spec, device, requires_grad), "making a tensor", refusable=device != "cpu")
        if device != "cpu" and not spec.host:
            self.on_device(name, device)
        return name

    def copies(
        self, suffix: str, change: Callable[[TensorSpec], TensorSpec], device: str | None = None
    ) -> dict[str, str]:
        """Bind a changed copy of each of the case's tensors, and give the renaming that uses them."""
        needs_grad = self.setup.get("grad", ())
        return {
            name: self.bind(f"{name}_{suffix}", change(spec), requires_grad=name in needs_grad, device=device)
            for name, spec in self.case.tensors.items()
        }

    def bare_call(
        self,
        rename: Mapping[str, str] = {},
        case: Case | None = None,
        device: str = "",
        function: str = "",
        **extra: str,
    ) -> str:
        """Source for the call alone. See `call_source`."""
        return call_source(self.op, case or self.case, rename, device or self.device, function, **extra)

    def call(
        self,
        rename: Mapping[str, str] = {},
        case: Case | None = None,
        device: str = "",
        function: str = "",
        op: Op | None = None,
    ) -> str:
        """Source for the call, in the form that is compared. What it mutates is copied first and ends the result."""
        case = case or self.case
        fresh = {name: f"{name}_after" for name in self.op.mutated(case)}
        bare = call_source(op or self.op, case, {**rename, **fresh}, device or self.device, function)
        call = self.observed(bare, rename, case, device)
        if not fresh:
            return call
        names, clones = ", ".join(fresh.values()), ", ".join(f"{rename.get(name, name)}.clone()" for name in fresh)
        return f"(lambda {names}: ({call}, {names}))({clones})"

    def observed(self, result: str, rename: Mapping[str, str] = {}, case: Case | None = None, device: str = "") -> str:
        return observed_source(self.op.observe, case or self.case, result, rename, device or self.device)

    def leaves(self, expression: str) -> list[Leaf]:
        found = leaves(self.value(expression))
        for leaf in found:
            if leaf.is_tensor and (name := str(leaf.value.dtype).removeprefix("torch.")) not in DTYPES:
                raise Skipped(f"a result has the dtype {name}, which the suite cannot read")
        return found

    def do(self, source: str, *writes: str, check: str = "setting up", refusable: bool = False) -> None:
        """Run statements that change the variables in `writes`."""
        self._execute(Step(writes, self.seeding + source if writes else source), check, refusable)

    def run(self, name: str, expression: str, check: str, *, writes: tuple[str, ...] = ()) -> str:
        """Assign `expression`, which must not raise, to `name`."""
        self.do(f"{name} = {expression}", name, *writes, check=check)
        return name

    def baseline(self, name: str, expression: str, check: str = "the call") -> str:
        """Like `run`, but if torch says that it lacks the feature, the case is skipped."""
        self.do(f"{name} = {expression}", name, check=check, refusable=True)
        return name

    def attempt(self, name: str, expression: str, check: str, *, writes: tuple[str, ...] = ()) -> Exception | None:
        """Like `run`, but an ordinary error is acceptable, and is returned."""
        step = Step((name, *writes), f"{self.seeding}{name} = {expression}")
        try:
            self._step(step, check)
        except Exception as error:
            if is_internal(error):
                self._raised(error, check, ending=self._only_ordinary_errors())
            self.program.steps.pop()
            return error
        self.program.steps[-1] = step._replace(may_refuse=True)
        return None

    def probe(self, name: str, expression: str, check: str = "the reference") -> Exception | None:
        """Like `attempt`, for a step that is not under test: a script then expects it to work."""
        if error := self.attempt(name, expression, check):
            return error
        self.program.steps[-1] = self.program.steps[-1]._replace(may_refuse=False)
        return None

    def refuses(self, expression: str, check: str) -> None:
        """`expression` must raise an ordinary error."""
        if self.attempt("accepted", expression, check) is None:
            message = f"{check} is accepted, but should be refused"
            self.fail(Failure("mismatch", check, "accepted", message), f"raise AssertionError({message!r})  # accepted")
        self.comparisons += 1

    def require(self, condition: str, check: str, message: str, *, informative: bool = False) -> bool:
        """`condition` must be true. It is `informative` if it is the property's point, and no side condition."""
        if holds := bool(self.value(condition)):
            self.comparisons += informative
        else:
            self.fail(Failure("mismatch", check, "false", message), f"assert {condition}, {message!r}")
        return holds

    def on_device(self, tensor: str, device: str = "") -> bool:
        kind = (device or self.device).partition(":")[0]
        message = f"{tensor} is on {self.value(tensor).device}, but should be on {kind}"
        return self.require(f"{tensor}.device.type == {kind!r}", "device of the result", message)

    def fail(self, failure: Failure, ending: str | Callable[[Any], str]) -> None:
        """Report a failure that the source `ending` shows, and return only if it is a known bug.

        A callable `ending` is given the wrong elements that no known bug explains.
        """
        known, unexplained = self.recognise(self.case, failure) if self.recognise else ([], True)
        self.known.update(known)
        if unexplained is not None:
            ending = ending if isinstance(ending, str) else ending(unexplained)
            failure.elements = {}
            failure.script = self.program.script(ending) if self.watch else ""
            raise Failed(failure)

    def _step(self, step: Step, check: str) -> None:
        if self.watch and step.spec is None:
            self.watch(check, self.program.script(step.source), self.program.script(step.source, whole=True))
        self.program.execute(step)

    def _execute(self, step: Step, check: str, refusable: bool) -> None:
        try:
            self._step(step, check)
        except Exception as error:
            failed = self.program.steps.pop()
            if is_absent(error) and self._predates_snapshot():
                raise Skipped("this release lacks the op or an argument") from None
            reason = refusal(self.op, error)
            if reason and reason in self.op.refusals.values():
                raise Skipped(reason) from None
            if reason and refusable and not (check == "the call" and self._was_promised()):
                raise Skipped(reason) from None
            if check == "the call" and self.op.twin and self.probe("refused", self.call(op=self.op.twin)):
                raise Skipped("the reference refuses the input too") from None
            self._raised(error, check, failed.text())

    def _was_promised(self) -> bool:
        """Whether this kind of call was seen to work, so that a refusal is a lost capability.

        A user's function was tried just now. The snapshot vouches for the ordinary case, from its release on.
        """
        if not self.target.capabilities.release:
            return True
        plain = self.ordinary and self.device == "cpu" and not self.setup.get("grad")
        return plain and not self._predates_snapshot()

    def _predates_snapshot(self) -> bool:
        release = self.target.capabilities.release
        return bool(release) and Version(self.value("torch").__version__).release < Version(release).release

    def _only_ordinary_errors(self) -> str:
        body = "".join(f"    {line}\n" for line in self.program.steps.pop().source.splitlines())
        return f'try:\n{body}except {ORDINARY_ERRORS} as error:\n    assert "INTERNAL ASSERT" not in str(error), error'

    def _raised(self, error: Exception, check: str, ending: str) -> None:
        self.fail(error_failure(check, error), ending)
        raise Absorbed from None
