"""Losses over classes and sequences of classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING
from ..case import OMIT, Built, Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import Array, int32, int64
from ..entry import Batch, Generator
from ..layout import Shape
from ..value import Range
from ._layers import F, softplus
from ._loss import (
    FORMULA,
    PROBABILITY,
    chunked_limits,
    class_targets,
    cross_entropy,
    loss,
    negative_log_likelihood,
    unreduced,
    weights,
    with_reduction,
)

_SMOOTHING = {"label_smoothing": [0.1, 0.5, 1.0, 0.0]}
_CHUNKS: list[dict[str, Any]] = [
    {},
    {"batch_chunk_size": 2, "chunking_method": None},
    {"chunking_method": "aspect_ratio"},
]
_ROWS = unreduced("input", "target", min_rank=2, optional=True)


def _logits_shape(draw: Draw, max_rank: int = 5, most_classes: int = 1 << 30) -> Shape:
    """(C), (N, C) or (N, C, d1, ...), with at least one class."""
    classes, others = draw.size(1, most_classes), draw.shape(0, max_rank - 1) if draw.flag(0.7) else (draw.size(),)
    return (*others[:1], classes, *others[1:])


def _classified(soft_share: float) -> Generator:
    def generate(draw: Draw) -> Case:
        x = draw.tensor(_logits_shape(draw))
        targets = class_targets(draw, x.shape, soft=draw.flag(soft_share))
        return replace(targets, args={"input": x} | targets.args)

    return generate


def _linear_inputs(draw: Draw) -> Case:
    features, logits = draw.size(), _logits_shape(draw, max_rank=4)
    samples, outputs = (logits[:1], logits[1:]) if len(logits) > 1 else ((), logits)
    targets = class_targets(draw, logits, soft=draw.flag(0.25))
    linear = {"input": draw.tensor((*samples, features)), "linear_weight": draw.tensor((*outputs, features))}
    return replace(targets, args=linear | targets.args).options(linear_bias=draw.maybe(draw.tensor(outputs)))


def _chunking(draw: Draw, case: Case) -> Any:
    # A second backward pass is refused unless it is allowed here.
    fields = {
        **draw.choice(_CHUNKS),
        "acc_policy": draw.choice(["auto", "accurate", "balanced", "compact"]),
        "allow_retain_graph": True,
    }
    return draw.maybe(Built("torch.nn.LinearCrossEntropyOptions", kwargs=fields))


def _linear_cross_entropy(
    x: Array, matrix: Array, target: Array, linear_bias: Any = 0, options: Any = None, **rest: Any
) -> Any:
    return cross_entropy(np.tensordot(x, matrix, (-1, -1)) + linear_bias, target, **rest)


loss("nll_loss", _classified(0), negative_log_likelihood, accuracy=FORMULA.but(floor=0.0), batch=_ROWS)
loss("cross_entropy", _classified(0.35), cross_entropy, options=_SMOOTHING, batch=_ROWS)
loss(
    "linear_cross_entropy",
    _linear_inputs,
    _linear_cross_entropy,
    options=_SMOOTHING | {"options": _chunking},
    deprecated=False,
    exempt_when=chunked_limits,
    refusals={"invalid acc_policy": "releases differ in the accumulation policies that they offer"},
    accuracy=FORMULA.but(degree=3),
    batch=unreduced("input", "target", min_rank=2),
    cost=2,
)


def _multi_margin_inputs(draw: Draw) -> Case:
    x = draw.tensor(_logits_shape(draw, max_rank=2))
    case = args(input=x, target=draw.indices(x.shape[:-1], 0, x.shape[-1]))
    return case.options(
        p=draw.option(2, 1), margin=draw.option(0.5, 2.0, 0.0, -0.3), weight=weights(draw, x.shape[-1:])
    )


def _multi_margin(x: Array, target: Array, p: int = 1, margin: float = 1.0, weight: Array | None = None) -> Array:
    hinges = np.maximum(margin - np.take_along_axis(x, target[..., None], -1) + x, 0) ** p
    others = np.arange(x.shape[-1]) != target[..., None]
    scale = np.ones(target.shape) if weight is None else weight[target]
    # Terms of 0 may be skipped, and then meet no infinite weight.
    return np.ma.masked_array(np.where(others, hinges, 0).mean(-1) * scale, ~np.isfinite(scale))


def _multilabel_margin_inputs(draw: Draw) -> Case:
    # The loss is a sum over pairs of classes.
    shape = _logits_shape(draw, max_rank=2, most_classes=65)
    labels = draw.permutation(shape)
    # A row's labels end at its first -1, and whatever follows is ignored.
    ended = draw.normal(shape, draw.dtype.real) > draw.choice([0.5, 2.0, -1.0])
    return args(input=draw.tensor(shape), target=draw.literal(np.where(ended, -1, labels), int64))


def _multilabel_margin(x: Array, target: Array) -> Array:
    listed = np.where(np.logical_and.accumulate(target >= 0, -1), target, -1)
    chosen = (listed[..., None] == np.arange(x.shape[-1])).any(-2)
    hinges = np.maximum(1 - x[..., :, None] + x[..., None, :], 0)
    return np.asarray(np.where(chosen[..., :, None] & ~chosen[..., None, :], hinges, 0).sum((-1, -2)) / x.shape[-1])


def _multilabel_soft_margin_inputs(draw: Draw) -> Case:
    shape = _logits_shape(draw, max_rank=2)
    case = args(input=draw.tensor(shape), target=draw.tensor(shape, within=PROBABILITY, sentinels=(0, 1)))
    return case.options(weight=weights(draw, shape[-1:]))


loss("multi_margin_loss", _multi_margin_inputs, _multi_margin, accuracy=FORMULA.but(degree=3), batch=_ROWS)
loss(
    "multilabel_margin_loss",
    _multilabel_margin_inputs,
    _multilabel_margin,
    accuracy=FORMULA.but(terms=lambda case: case.args["input"].shape[-1] ** 2 // 4),
    batch=_ROWS,
)
loss(
    "multilabel_soft_margin_loss",
    _multilabel_soft_margin_inputs,
    lambda x, y, weight=1: (weight * (y * softplus(-x) + (1 - y) * softplus(x))).mean(-1),
    batch=_ROWS,
)


def _ctc_inputs(draw: Draw) -> Case:
    classes, steps, longest = draw.size(2, 300), draw.size(1, 33), draw.size(1, 17)
    samples = () if draw.flag(0.2) else (draw.size(1, 17),)
    blank, index_dtype = draw.maybe(draw.integer(0, classes - 1)), draw.choice([int64, int32])
    labels = draw.indices((*samples, longest), 0, classes - 1).array
    labels = labels + (labels >= (0 if blank is OMIT else blank))
    input_lengths = steps - draw.indices(samples, 0, 1 + steps * draw.flag()).array
    # Targets that are too long to align have an infinite loss.
    target_lengths = draw.indices(samples, int(not draw.flag(0.3)), longest + 1).array
    if not draw.flag(0.25):
        target_lengths = np.minimum(target_lengths, (input_lengths + 1) // 2)
    if not samples or draw.flag(0.4):
        labels = labels[np.arange(longest) < target_lengths[..., None]]
    as_tuples = draw.flag(0.4)
    lengths = {
        name: tuple(values.ravel().tolist()) if as_tuples else draw.literal(values, index_dtype, host=True)
        for name, values in {"input_lengths": input_lengths, "target_lengths": target_lengths}.items()
    }
    log_probs = draw.tensor((steps, *samples, classes), within=Range(high=0))
    case = args(log_probs=log_probs, targets=draw.literal(labels, index_dtype), **lengths)
    return case.options(blank=blank, zero_infinity=draw.option(True, False))


def _alignment_loss(log_probs: Array, labels: Array, blank: int) -> float:
    """The forward algorithm, over the labels with blanks around each."""
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    skip = np.where(states != np.r_[blank, blank, states][:-2], 0, -np.inf)
    # Two unreachable states come first, and paths start in the first blank.
    alpha = np.r_[-np.inf, -np.inf, 0, np.full(len(states) - 1, -np.inf)]
    for emitted in log_probs[:, states]:
        alpha[2:] = emitted + np.logaddexp(np.logaddexp(alpha[2:], alpha[1:-1]), alpha[:-2] + skip)
    return float(-np.logaddexp(alpha[-1], alpha[-2]))


def _ctc_loss(
    log_probs: Array,
    targets: Array,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Array:
    steps, counts = np.ravel(input_lengths), np.ravel(target_lengths)
    rows = targets if targets.ndim == 2 else np.split(targets, np.cumsum(counts)[:-1])
    batched = log_probs.reshape(len(log_probs), len(steps), -1)
    losses = np.array([_alignment_loss(batched[: steps[i], i], row[: counts[i]], blank) for i, row in enumerate(rows)])
    losses = np.where((losses == np.inf) & zero_infinity, 0, losses)
    if reduction == "none":
        return losses.reshape(log_probs.shape[1:-1])
    return np.asarray(losses.sum() if reduction == "sum" else (losses / np.maximum(counts, 1)).mean())


def _ctc_samples(case: Case) -> Batch | None:
    padded = len(case.tensors) == 4 and case.args["targets"].ndim == 2 and case.kwargs.get("reduction") == "none"
    return Batch({name: int(name == "log_probs") for name in case.tensors}) if padded else None


op(
    F + "ctc_loss",
    with_reduction(_ctc_inputs, deprecated=False),
    reference=_ctc_loss,
    accuracy=ACCUMULATING.but(degree=1, floor=1.0),
    batch=_ctc_samples,
    cost=3,
)
