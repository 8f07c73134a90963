"""What losses share: the reduction, in both of its spellings, and class targets."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING
from ..case import OMIT, Case, TensorSpec, args
from ..catalog import op
from ..draw import Draw
from ..dtype import FLOATS, Array
from ..entry import Batch, Generator, Op, leading, with_options
from ..layout import Shape
from ..value import Range
from ._layers import F, log_softmax

PROBABILITY = Range(0, 1)
# Each element's loss is a formula whose steps round to the dtype, and whose terms are of order one.
FORMULA = ACCUMULATING.but(stepwise=True, floor=1.0)
_DEPRECATED = [
    {"reduce": False},
    {"size_average": False},
    {"size_average": True, "reduce": True},
    {"size_average": False, "reduce": False},
]


def reduction_of(options: dict[str, Any]) -> str:
    """The deprecated `reduce` and `size_average` override `reduction`."""
    if "reduce" not in options and "size_average" not in options:
        return str(options.get("reduction", "mean"))
    return "none" if not options.get("reduce", True) else "mean" if options.get("size_average", True) else "sum"


def with_reduction(inputs: Generator, deprecated: bool = True, more: tuple[str, ...] = ()) -> Generator:
    def generate(draw: Draw) -> Case:
        case = inputs(draw).options(reduction=draw.option("none", "sum", "none", "mean", *more))
        spelled_once = case.kwargs.get("reduction") not in more
        return case.options(**draw.choice(_DEPRECATED)) if deprecated and spelled_once and draw.flag(0.08) else case

    return generate


def reduced(each: Callable[..., Any]) -> Callable[..., Any]:
    """A reference from the unreduced losses. `each` may give a pair: those, and what their mean divides by."""

    def reference(*tensors: Any, **options: Any) -> Any:
        reduction = reduction_of(options)
        losses = each(
            *tensors, **{k: v for k, v in options.items() if k not in ("reduction", "reduce", "size_average")}
        )
        losses, count = losses if isinstance(losses, tuple) else (losses, np.size(losses))
        if reduction == "batchmean":
            count = len(losses) if losses.ndim else 1
        if reduction == "none":
            return np.asanyarray(losses)
        total, divisor = np.ma.getdata(losses).sum(), 1 if reduction == "sum" else count
        # Over a total weight of 0, the parts of a loss may be divided before or after they are added.
        return np.ma.masked_array(total / divisor, np.ma.is_masked(losses) or (divisor == 0 and total != 0))

    return reference


def unreduced(*names: str, min_rank: int = 1, optional: bool = False) -> Callable[[Case], Batch | None]:
    """Without a reduction, samples lie along dim 0 of those of `names` that are present, unless one is broadcast."""
    batch = leading(*names, min_rank=min_rank, optional=optional)
    return lambda case: batch(case) if reduction_of(case.kwargs) == "none" else None


def same_shaped(case: Case) -> Batch | None:
    """For a loss of each element alone."""
    shapes = {spec.shape for spec in case.tensors.values()}
    return unreduced(*case.tensors)(case) if len(shapes) == 1 and not case.state else None


def loss(
    name: str,
    inputs: Generator,
    each: Callable[..., Any],
    *,
    options: dict[str, Any] | None = None,
    deprecated: bool = True,
    more_reductions: tuple[str, ...] = (),
    **facts: Any,
) -> Op:
    generate = with_reduction(with_options(inputs, options or {}), deprecated, more_reductions)
    usual: dict[str, Any] = {"reference": reduced(each), "accuracy": FORMULA, "batch": same_shaped, "dtypes": FLOATS}
    return op(F + name, generate, **usual | facts)


def weights(draw: Draw, shape: Shape) -> Any:
    """Optional rescaling weights, which take no gradient."""
    return draw.maybe(draw.tensor(shape, typical=Range(0), constant=True))


def signs(draw: Draw, shape: Shape) -> TensorSpec:
    """Labels of 1 and -1."""
    return draw.literal(np.where(draw.normal(shape, draw.dtype.real) > 0, 1.0, -1.0), constant=True)


def class_targets(draw: Draw, logits: Shape, soft: bool = False) -> Case:
    """A target and class weights for logits of this shape: indices, some ignored, or if `soft` probabilities."""
    axis = min(len(logits) - 1, 1)
    classes, case = logits[axis], Case()
    if soft:
        case = args(target=draw.tensor(logits, within=PROBABILITY))
    else:
        ignored = draw.option(0, classes - 1, -1, classes + 2)
        marks = (-100 if ignored is OMIT else ignored,) * draw.flag(0.6)
        target = draw.indices(logits[:axis] + logits[axis + 1 :], 0, classes, sentinels=marks)
        case = args(target=target).options(ignore_index=ignored)
    return case.options(weight=weights(draw, (classes,)))


def negative_log_likelihood(
    x: Array, target: Array, weight: Array | None = None, ignore_index: int | None = None, label_smoothing: float = 0.0
) -> tuple[Array, Any]:
    """From log-probabilities, the losses and what their mean divides by."""
    axis = min(x.ndim - 1, 1)
    x, soft = np.moveaxis(x, axis, -1), target.dtype.kind == "f"
    weight = np.ones(x.shape[-1]) if weight is None else weight
    if soft:
        smoothed = np.moveaxis(target, axis, -1) * (1 - label_smoothing) + label_smoothing / x.shape[-1]
        losses = -(x * smoothed * weight).sum(-1)
        return losses, losses.size
    counted = target != (-100 if ignore_index is None else ignore_index)
    index = np.where(counted, target, 0)
    losses = -np.take_along_axis(x, index[..., None], -1)[..., 0] * weight[index]
    if label_smoothing:
        losses = (1 - label_smoothing) * losses - label_smoothing * (x * weight).mean(-1)
    return np.where(counted, losses, 0), np.where(counted, weight[index], 0).sum()


def chunked_limits(law: str, case: Case) -> str | None:
    limited = "options" in case.init | case.kwargs and law in ("forward_ad", "second_order", "per_sample")
    return "the chunked linear cross entropy is documented to support only a plain backward pass" if limited else None


def cross_entropy(x: Array, target: Array, **options: Any) -> tuple[Array, Any]:
    return negative_log_likelihood(log_softmax(x, min(x.ndim - 1, 1)), target, **options)
