"""Meta and fake tensors predict shape and dtype, and fake tensors the strides of dims longer than 1."""

from dataclasses import replace

from torch_strategies.case import Case
from torch_strategies.draw import Draw
from torch_strategies.torch_private import FAKE_MODE

from ._agree import wrong_structure
from ._law import Law, Target
from ._paths import with_setup
from ._trial import Trial


def prepare(draw: Draw, target: Target, case: Case) -> Case:
    return with_setup(case, mode=draw.source.pick(["fake", "meta"], "option"))


def check(trial: Trial) -> None:
    mode, specs = trial.setup["mode"], trial.case.tensors
    real = trial.leaves(trial.baseline("real", trial.bare_call()))
    # An op may have resized or changed what it mutates, so those are made again.
    for name in trial.op.mutated(trial.case):
        trial.bind(name, specs[name])
    if mode == "meta":
        call = trial.bare_call(
            {name: f"{name}.to('meta')" for name, spec in specs.items() if not spec.host}, device="meta"
        )
        trial.baseline("meta", call, "the meta call")
    else:
        call = trial.bare_call({name: f"mode.from_tensor({name})" for name in specs})
        trial.do(f"with {FAKE_MODE} as mode:\n    fake = {call}", "fake", check="the fake call", refusable=True)
    predicted = trial.leaves(mode)
    if len(predicted) != len(real):
        return wrong_structure(trial, mode, f"the {mode} result", len(predicted), len(real))
    for leaf in (leaf for leaf in real if leaf.is_tensor):
        facts = {"shape": "tuple({}.shape)", "dtype": "{}.dtype"}
        if mode == "fake" and leaf.value.numel() and "strided" in str(leaf.value.layout):
            facts["strides"] = f"[{{}}.stride(d) for d in {[dim for dim, size in enumerate(leaf.shape) if size > 1]}]"
        for fact, source in facts.items():
            got, due = source.format(mode + leaf.path), source.format("real" + leaf.path)
            message = f"the {mode} result has {fact} {trial.value(got)}, but the real one has {trial.value(due)}"
            if not trial.require(f"{got} == {due}", f"{mode} {fact}", message, informative=True):
                break
    trial.comparisons += not any(leaf.is_tensor for leaf in real)


LAW = Law(
    "fake", check, prepare=prepare, style=lambda style: replace(style.calm.small, odd_layouts=(0, 0.5, 0.9)), cost=4
)
