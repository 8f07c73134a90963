"""vmap equals a loop, for any subset of batched arguments and any batch dim, and raises where the loop does."""

from dataclasses import replace

import numpy as np

from torch_strategies.case import Case, TensorSpec
from torch_strategies.choices import weighted
from torch_strategies.draw import Draw
from torch_strategies.layout import PLAIN

from ._agree import agree
from ._failure import Skipped, refusal
from ._law import Law, Target
from ._paths import with_setup
from ._trial import Trial

# Batching rules go wrong most at the lowest ranks.
_RANKS = weighted((0, 3), (1, 5), (2, 6), (3, 3), (4, 2), (5, 1))


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    names = [name for name, spec in case.tensors.items() if not spec.host]
    if not names or target.op.is_random(case):
        return None
    first = case.tensors[names[0]]
    if not target.op.elementwise and first.ndim and first.numel and not first.layout.shares and draw.flag(0.15):
        # A sample with a dim too few tempts a batching rule to take the batch for that dim.
        case = case.with_tensors({names[0]: first.holding(first.array[0], layout=PLAIN)})
        return with_setup(case, batched=(names[0],), places=[0], count=first.shape[0], out_dim=0, short=True)
    # What the op writes into has to be batched if anything is.
    batched = tuple(dict.fromkeys([*draw.subset(names, min_size=1), *target.op.mutated(case)]))
    places = [draw.integer(0, 5) for _ in batched]
    return with_setup(
        case, batched=batched, places=places, count=draw.choice([2, 3, 1]), out_dim=draw.choice([0, 0, -1])
    )


def _batch_of(spec: TensorSpec, count: int, dim: int) -> TensorSpec:
    """Samples that differ from each other, as far as the argument's constraints allow."""
    samples = [spec.array if spec.fixed else np.roll(spec.array, index) for index in range(count)]
    if spec.dtype.inexact and (spec.scalable or not (spec.fixed or spec.within)):
        samples = [sample * (1 - index % 4 / 8) for index, sample in enumerate(samples)]
    return spec.holding(np.stack(samples, dim), layout=PLAIN)


def check(trial: Trial) -> None:
    setup, specs = trial.setup, trial.case.tensors
    dims = {name: place % (specs[name].ndim + 1) for name, place in zip(setup["batched"], setup["places"], strict=True)}
    batches = [trial.bind(f"{name}_batch", _batch_of(specs[name], setup["count"], dim)) for name, dim in dims.items()]
    trial.do(
        f"def f({', '.join(f'{name}_one' for name in dims)}):\n    return {trial.call({name: f'{name}_one' for name in dims})}",
        "f",
    )
    samples = ", ".join(f"{batch}.unbind({dim})" for batch, dim in zip(batches, dims.values(), strict=True))
    loop = f"[f(*sample) for sample in zip({samples})]"

    def mapped(out_dims: int | tuple[int, ...]) -> str:
        return f"torch.vmap(f, in_dims={tuple(dims.values())}, out_dims={out_dims})({', '.join(batches)})"

    if setup.get("short"):
        if (error := trial.attempt("loop", loop, "the call")) and not refusal(trial.op, error):
            return trial.refuses(mapped(0), "under vmap, a sample that the op refuses")
        raise Skipped("the op does not call a sample with a dim less invalid")
    parts = trial.leaves(trial.baseline("loop", loop, "the call") + "[0]")
    if not all(leaf.is_tensor for leaf in parts) or not parts:
        raise Skipped("vmap returns only tensors")
    if any(
        [leaf.shape for leaf in trial.leaves(f"loop[{i}]")] != [leaf.shape for leaf in parts]
        for i in range(1, setup["count"])
    ):
        raise Skipped("the samples' results differ in shape")
    stacked = [f"torch.stack([r{leaf.path} for r in loop], {setup['out_dim']})" for leaf in parts]
    trial.run("expected", f"({', '.join(stacked)},)" if parts[0].path else stacked[0], "stacking")
    # Given -1 for a part that does not depend on the batch, vmap writes out of bounds: a known bug. Such parts are
    # common among several results, so there the same dim is counted from the front.
    flat = isinstance(trial.value("loop")[0], tuple) and all(p.path == f"[{i}]" for i, p in enumerate(parts))
    from_front = setup["out_dim"] == -1 and flat and len(parts) == len(trial.value("loop")[0])
    out_dims = tuple(len(leaf.shape) for leaf in parts) if from_front else setup["out_dim"]
    agree(trial, trial.baseline("got", mapped(out_dims), "vmap"), "expected", "vmap")


LAW = Law(
    "vmap",
    check,
    lambda op, has: "tensors" in has.features and op.random is not True,
    prepare,
    style=lambda style: replace(style.calm.small, ranks=_RANKS),
    cost=2.5,
)
