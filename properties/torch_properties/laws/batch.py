"""An element, row or sample gets the same result and gradient alone as among others, on one thread or several."""

import math

import numpy as np

from torch_strategies.case import Case
from torch_strategies.draw import Draw
from torch_strategies.dtype import FLOAT
from torch_strategies.entry import Batch
from torch_strategies.style import GRAIN
from torch_strategies.traits import largest

from ._huge import agree_when_repeated
from ._law import Law, Target
from ._paths import agree_throughout, sometimes_with_gradients, with_gradients, with_setup
from ._trial import Trial

MOST_ELEMENT_CHUNKS, MOST_SAMPLE_CHUNKS = 40, 4


def _elements(case: Case) -> tuple[int, ...]:
    return np.broadcast_shapes(*(spec.shape for spec in case.tensors.values()))


def _count(target: Target, case: Case) -> int:
    if target.op.elementwise:
        return math.prod(_elements(case))
    batch = target.op.batch(case) if target.op.batch else None
    if batch is None:
        return 0
    name, dim = next(iter(batch.dims.items()))
    return case.tensors[name].shape[dim] + batch.optional * bool(case.tensors[name].shape[dim])


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    if target.huge and draw.style.ordinary and not target.op.elementwise and _count(target, case):
        cheapest = min(target.dtypes, key=lambda dtype: (dtype.kind != FLOAT, dtype.bits))
        if draw.dtype is cheapest and not target.op.is_random(case):
            return with_setup((target.has("backward") and with_gradients(draw, case)) or case, how="huge")
    threaded = largest(case) > GRAIN and draw.flag()
    if target.op.is_random(case) or not (threaded or _count(target, case) > 1):
        return None
    how = "threads" if threaded else draw.choice(["chunks", "unbatched"])
    return with_setup(sometimes_with_gradients(draw, target, case), how=how)


def _joined(trial: Trial, join: str, dims: int | tuple[int, ...], suffix: str = "") -> str:
    parts = trial.leaves("whole")
    each = dims if isinstance(dims, tuple) else (dims,) * len(parts)
    joined = [
        f"torch.{join}([p{leaf.path} for p in pieces], {dim}){suffix}" for leaf, dim in zip(parts, each, strict=True)
    ]
    return f"({', '.join(joined)},)" if parts[0].path else joined[0]


def _over_pieces(trial: Trial, pieces: dict[str, str]) -> None:
    call = trial.call({name: f"{name}_piece" for name in pieces})
    names = ", ".join(f"{name}_piece" for name in pieces)
    source = f"zip({', '.join(pieces.values())})" if len(pieces) > 1 else next(iter(pieces.values()))
    trial.run("pieces", f"[{call} for {names} in {source}]", "a piece alone")


def _by_element(trial: Trial) -> str:
    # A 0-d operand stays as it is, because it promotes differently from a one-element tensor.
    shape = _elements(trial.case)
    # Three elements are fewer than any vector holds, so every one of them takes the scalar path.
    count = math.prod(shape)
    size = (
        1
        if count <= MOST_ELEMENT_CHUNKS
        else 3
        if count <= 3 * MOST_ELEMENT_CHUNKS
        else count // MOST_ELEMENT_CHUNKS | 1
    )
    flat = {
        name: name if spec.shape == shape else f"{name}.expand({shape})"
        for name, spec in trial.case.tensors.items()
        if spec.shape
    }
    _over_pieces(trial, {name: f"{text}{'.flatten()' * (len(shape) > 1)}.split({size})" for name, text in flat.items()})
    return _joined(trial, "cat", 0, f".view({shape})" * (len(shape) > 1))


def _by_sample(trial: Trial, batch: Batch) -> str:
    name, dim = next(iter(batch.dims.items()))
    count = trial.case.tensors[name].shape[dim]
    if batch.optional and (count == 1 or (trial.setup["how"] == "unbatched" and count <= 16)):
        _over_pieces(trial, {name: f"{name}.unbind({dim})" for name, dim in batch.dims.items()})
        return _joined(trial, "stack", batch.out)
    size = -(-count // MOST_SAMPLE_CHUNKS)
    _over_pieces(trial, {name: f"{name}.split({size}, {dim})" for name, dim in batch.dims.items()})
    return _joined(trial, "cat", batch.out)


def check(trial: Trial) -> None:
    trial.baseline("whole", trial.call())
    if trial.setup["how"] == "threads":
        trial.do("torch.set_num_threads(1)")
        return agree_throughout(
            trial, "whole", trial.run("serial", trial.call(), "one thread"), "two threads against one"
        )
    batch = None if trial.op.elementwise or not trial.op.batch else trial.op.batch(trial.case)
    if batch and trial.setup["how"] == "huge":
        return agree_when_repeated(trial, "whole", batch)
    alone = trial.run("alone", _by_sample(trial, batch) if batch else _by_element(trial), "joining the pieces")
    agree_throughout(trial, "whole", alone, "the whole against its pieces")


LAW = Law(
    "batch",
    check,
    lambda op, has: op.random is not True and (op.elementwise or op.batch is not None),
    prepare,
    style=lambda style: style.threaded,
    cost=2,
)
