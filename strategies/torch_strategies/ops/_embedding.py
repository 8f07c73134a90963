"""What the embedding functions and modules share. A module's constructor takes the options of its function."""

from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, COPY, Accuracy
from ..case import OMIT, Case, TensorSpec, args
from ..draw import Draw
from ..dtype import FLOAT, Array, int32, int64
from ..entry import Batch, leading
from ._layers import largest

_DERIVATIVE_LAWS = ("gradient", "forward_ad", "second_order")
_OVER_INDICES = ACCUMULATING.but(terms=lambda case: case.tensors["input"].numel)
_REFUSALS = {
    "cannot compute the inf norm on an empty tensor": "a vector of no elements has no largest one",
    "Expanded Weights needs an input with a batch size": "ExpandedWeights wants a dim besides the batch",
}


def _table(draw: Draw) -> tuple[TensorSpec, int, dict[str, Any]]:
    """The weight, how many of its rows are looked up, and the options that both kinds of embedding take.

    As in text, a few rows often get all the look-ups, so that indices repeat and the padding row is among them.
    """
    width, rows = draw.size(), draw.size(1)
    used = min(rows, draw.choice([rows, rows, 2, 3]))
    renorm = draw.dtype.kind == FLOAT and draw.flag(0.2)
    options = {
        "padding_idx": draw.maybe(draw.integer(0, used - 1) - rows * draw.flag(0.3), 0.35),
        "max_norm": draw.choice([1.0, 0.5, 2.5, 100.0]) if renorm else OMIT,
        "norm_type": draw.option(1.0, 3.0, 2.0, 0.5, np.inf) if renorm else OMIT,
        "scale_grad_by_freq": draw.maybe(True, 0.35),
        "sparse": draw.maybe(True, 0.1),
    }
    # max_norm writes to the weight, and an expanded tensor cannot be written to.
    return draw.tensor((rows, width), layout=draw.layout(expandable=not renorm)), used, options


def lookup_inputs(draw: Draw) -> Case:
    weight, used, options = _table(draw)
    # A batch of sequences is the usual input.
    indices = draw.indices(draw.shape(2 * draw.flag(0.6), 4), 0, used, draw.choice([int64, int64, int32]))
    return args(input=indices, weight=weight).options(**options)


def bag_inputs(draw: Draw) -> Case:
    weight, rows, options = _table(draw)
    index_dtype, mode = draw.choice([int64, int32]), draw.option("sum", "max", "sum", "mean")
    if mode == "max":
        # Documented as not supported.
        options |= {"scale_grad_by_freq": OMIT, "sparse": OMIT}
    count, bags, with_end = draw.size(), 0 if draw.flag(0.05) else draw.size(), draw.option(True)
    if draw.flag(0.35):
        indices, offsets = draw.indices((bags, count), 0, rows, index_dtype), OMIT
    else:
        count *= draw.integer(1, 3)
        unused = draw.integer(0, count) if with_end is True and draw.flag(0.1) else 0
        bounds = np.sort(np.resize(draw.permutation((count - unused + 1,)), bags + 1))
        bounds[-1], bounds[0] = count - unused, 0
        indices = draw.indices((count,), 0, rows, index_dtype)
        offsets = draw.literal(bounds if with_end is True else bounds[:-1], index_dtype)
    scales = draw.maybe(draw.tensor(indices.shape)) if mode == "sum" else OMIT
    return args(input=indices, weight=weight, offsets=offsets).options(
        **options, mode=mode, per_sample_weights=scales, include_last_offset=with_end
    )


def renormed(indices: Array, weight: Array, max_norm: float | None = None, norm_type: float = 2, **_: Any) -> Array:
    """The weight after the rows that are looked up have been shortened to `max_norm`."""
    if max_norm is None or not weight.size:
        return weight
    norms = np.linalg.norm(weight, norm_type, axis=1)
    shortened = np.isin(np.arange(len(weight)), indices) & (norms > max_norm)
    # The divisor has torch's guard against zero, as in torch.renorm.
    return weight * np.where(shortened, max_norm / (norms + 1e-7), 1)[:, None]


def lookup(indices: Array, weight: Array, **options: Any) -> Any:
    weight = renormed(indices, weight, **options)
    return (weight[indices], weight) if "max_norm" in options else weight[indices]


def bag_members(indices: Array, rows: int, offsets: Array | None, options: dict[str, Any]) -> tuple[int, Array, Array]:
    """The number of bags, and the bag and flat position of each index that counts."""
    if offsets is None:
        bounds = np.arange(len(indices) + 1) * indices.shape[1]
    else:
        bounds = offsets if options.get("include_last_offset") else np.append(offsets, indices.size)
    bag = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    position = np.arange(len(bag))
    if "padding_idx" in options:
        position = position[indices.ravel()[position] != options["padding_idx"] % rows]
    return len(bounds) - 1, bag[position], position


def bags(indices: Array, weight: Array, offsets: Array | None = None, **options: Any) -> Any:
    weight, mode = renormed(indices, weight, **options), options.get("mode", "mean")
    count, bag, position = bag_members(indices, len(weight), offsets, options)
    vectors = weight[indices.ravel()[position]]
    if "per_sample_weights" in options:
        vectors = vectors * options["per_sample_weights"].ravel()[position, None]
    filled, starts, sizes = np.unique(bag, return_index=True, return_counts=True)
    result = np.zeros((count, weight.shape[1]), weight.dtype)
    result[filled] = (np.maximum if mode == "max" else np.add).reduceat(vectors, starts)
    if mode == "mean":
        result[filled] /= sizes[:, None]
    return (result, weight) if "max_norm" in options else result


def _options(case: Case) -> dict[str, Any]:
    return case.init | case.kwargs


def _mutates(case: Case) -> tuple[str, ...]:
    return ("weight",) if "max_norm" in _options(case) else ()


def _samples(case: Case) -> Batch | None:
    if "offsets" in case.tensors or _mutates(case):
        return None
    return leading("input", "per_sample_weights")(case)


def _traits(case: Case) -> dict[str, Any]:
    offsets, count = case.tensors.get("offsets"), case.tensors["input"].numel
    with_end = bool(_options(case).get("include_last_offset"))
    if offsets is None:
        return {}
    short = with_end and offsets.numel > 0 and offsets.array.flat[-1] < count
    return {"bags": offsets.numel - with_end, "indices_past_last_offset": bool(short)}


def _renormed_accuracy(case: Case, summed: bool) -> Accuracy:
    """The norm is a result of the weight's dtype, and can overflow there.

    A shortened row is rounded before it is summed, and no rounding of the inputs changes its length.
    """
    options, scales = _options(case), case.tensors.get("per_sample_weights")
    term = min(options["max_norm"], largest(case.tensors["weight"].array)) * (largest(scales.array) if scales else 1)
    base = _OVER_INDICES.but(floor=term) if summed else ACCUMULATING
    return base.but(stepwise=True, degree=3 if options.get("norm_type") == 3 else 2)


def _facts(accuracy: Accuracy, *surrogates: str) -> dict[str, Any]:
    def exempt_when(law: str, case: Case) -> str | None:
        if law == "batch" and "scale_grad_by_freq" in _options(case):
            return "the gradient is scaled by frequencies in the whole batch"
        if law == "per_sample" and "sparse" in _options(case):
            return "neither vmap nor ExpandedWeights takes a sparse gradient"
        given = [name for name in surrogates if name in _options(case)]
        return f"with {given[0]} the gradient is not the derivative" if given and law in _DERIVATIVE_LAWS else None

    def accuracy_of(case: Case) -> Accuracy:
        if _mutates(case):
            return _renormed_accuracy(case, summed=accuracy.accumulates)
        # The functions' references include the gradient, which sums over all indices.
        return _OVER_INDICES if "scale_grad_by_freq" in case.kwargs else accuracy

    return {
        "accuracy": accuracy_of,
        "mutates": _mutates,
        "batch": _samples,
        "exempt_when": exempt_when,
        "traits": _traits,
        "refusals": _REFUSALS,
    }


LOOKUP = _facts(COPY, "max_norm", "scale_grad_by_freq", "padding_idx")
BAGS = _facts(_OVER_INDICES, "max_norm", "scale_grad_by_freq")
