"""An op over lists of tensors equals the loop that it stands for, in values and gradients, and in place too."""

from dataclasses import replace

from torch_strategies.case import Case
from torch_strategies.draw import Draw
from torch_strategies.dtype import can_cast
from torch_strategies.torch_private import VERSION

from ._agree import agree
from ._law import Law, Target
from ._paths import (
    Backward,
    agree_in_gradients,
    agree_throughout,
    expected_gradients,
    sometimes_with_gradients,
    with_setup,
)
from ._trial import Trial
from .inplace import OVERWRITTEN


def prepare(draw: Draw, target: Target, case: Case) -> Case:
    return with_setup(sometimes_with_gradients(draw, target, case), in_place=draw.flag())


def _in_place_form(trial: Trial) -> str | None:
    """The function that writes into the first argument, if that is a list and torch has one."""
    namespace, _, name = f"{trial.op.name}_".rpartition(".")
    takes_list = isinstance(next(iter(trial.case.args.values())), list)
    return f"{namespace}.{name}" if takes_list and hasattr(trial.value(namespace), name) else None


def _check_in_place(trial: Trial, function: str) -> None:
    label, results = "the in-place call", trial.leaves("expected")
    selves = dict(list(trial.case.tensors.items())[: len(results)])
    copies = {name: f"{name}_target" for name in selves}
    for name, spec in selves.items():
        if "grad" in trial.setup:
            trial.run(copies[name], f"{name}.clone()", "copying self")
        else:
            trial.bind(copies[name], spec.laid_out(spec.layout._replace(expanded=None, shares="")))
    call, dtypes = trial.bare_call(copies, function=function), [spec.dtype for spec in selves.values()]
    if not all(can_cast(result.dtype, dtype) for result, dtype in zip(results, dtypes, strict=True)):
        return trial.refuses(call, "a self of a lower kind than the result")
    targets = f"[{', '.join(copies.values())}]"
    trial.run("versions", f"[{VERSION.format('x')} for x in {targets}]", "reading the versions")
    converts = [result.dtype for result in results] != dtypes
    # abs_ and the like say that they do not support a result of another dtype than self.
    trial.do(call, *copies.values(), check=label, refusable=converts)
    trial.run("targets", targets, label)
    trial.run("cast", "[r.to(x.dtype) for r, x in zip(expected, targets)]", "casting")
    agree(trial, "targets", "cast", label)
    bumped = f"all({VERSION.format('x')} > version for x, version in zip(targets, versions) if x.numel())"
    trial.require(bumped, "version of self", "a version counter is not bumped")
    # Backward reads the result from self, so after a conversion it rightly sees one that was rounded.
    backward = Backward.of(trial, "cast")
    if not converts and expected_gradients(backward, "cast"):
        trial.op = replace(trial.op, refusals={**trial.op.refusals, "modified by an inplace operation": OVERWRITTEN})
        agree_in_gradients(backward, "targets", label, refusable=True)


def check(trial: Trial) -> None:
    trial.baseline("expected", trial.call(op=replace(trial.op, template=trial.op.loop)), "the loop")
    trial.baseline("got", trial.call())
    if trial.setup["in_place"] and (function := _in_place_form(trial)):
        return _check_in_place(trial, function)
    agree_throughout(trial, "got", "expected", "the foreach call")


# It is the main property of these ops, so it gets back the cases that their own cost takes away.
LAW = Law("foreach", check, lambda op, has: bool(op.loop), prepare, cost=0.4)
