"""Embedding look-ups and one-hot codes."""

from typing import Any

import numpy as np

from ..accuracy import EXACT
from ..case import Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import FLOATS, Array, int64
from ..entry import leading
from ._embedding import BAGS, LOOKUP, bag_inputs, bag_members, bags, lookup, lookup_inputs


def _checks_gradient(options: dict[str, Any]) -> bool:
    """Whether the gradient is defined by an option, so that the reference must judge it in place of differences."""
    surrogate = options.keys() & {"padding_idx", "scale_grad_by_freq"}
    return bool(surrogate) and not options.keys() & {"max_norm", "sparse"} and options.get("mode") != "max"


def _with_weight_gradient(case: Case) -> str:
    """The result, and the gradient of its sum. That does not depend on the weight, so it is taken in float64."""
    if not _checks_gradient(case.kwargs):
        return "(r, {weight})" if "max_norm" in case.kwargs else "r"
    options = [f"{name}={{{name}}}" + ".double()" * (name == "per_sample_weights") for name in case.arguments]
    total = f"lambda w: {case.op}({{input}}, w, {', '.join(options[2:])}).sum()"
    gradient = f"torch.autograd.functional.vjp({total}, torch.zeros_like({{weight}}, dtype=torch.float64))[1]"
    return f"dict(output=r, weight_gradient={gradient})"


def _gradient(indices: Array, weight: Array, shares: Array, options: dict[str, Any]) -> Array:
    """`shares` is what each index passes on to its row."""
    totals = np.bincount(indices.ravel(), shares.ravel(), len(weight)).astype(float)
    if "scale_grad_by_freq" in options:
        totals /= np.maximum(np.bincount(indices.ravel(), minlength=len(weight)), 1)
    if "padding_idx" in options:
        totals[options["padding_idx"]] = 0
    return np.broadcast_to(totals[:, None], weight.shape)


def _embedding(indices: Array, weight: Array, **options: Any) -> Any:
    result = lookup(indices, weight, **options)
    if not _checks_gradient(options):
        return result
    return result, _gradient(indices, weight, np.ones(indices.shape), options)


def _embedding_bag(indices: Array, weight: Array, offsets: Array | None = None, **options: Any) -> Any:
    result = bags(indices, weight, offsets, **options)
    if not _checks_gradient(options):
        return result
    _, bag, position = bag_members(indices, len(weight), offsets, options)
    shares = np.zeros(indices.size)
    shares[position] = 1 if options.get("mode") == "sum" else 1 / np.bincount(bag)[bag]
    if "per_sample_weights" in options:
        shares[position] = options["per_sample_weights"].ravel()[position]
    return result, _gradient(indices, weight, shares, options)


def _one_hot(draw: Draw) -> Case:
    classes, given = draw.size(1), draw.flag()
    # The number of classes cannot be inferred from no values.
    tensor = draw.indices(draw.shape(0, 4, low=int(not given)), 0, classes)
    return args(tensor=tensor).options(num_classes=classes if given else draw.option(-1))


def _one_hot_codes(tensor: Array, num_classes: int = -1) -> Any:
    return (tensor[..., None] == np.arange(tensor.max() + 1 if num_classes == -1 else num_classes)).astype(np.int64)


op(
    "torch.nn.functional.embedding",
    lookup_inputs,
    reference=_embedding,
    identity=_with_weight_gradient,
    **LOOKUP,
)
op(
    "torch.nn.functional.embedding_bag",
    bag_inputs,
    reference=_embedding_bag,
    identity=_with_weight_gradient,
    dtypes=FLOATS,
    **BAGS,
)
op(
    "torch.nn.functional.one_hot",
    _one_hot,
    reference=_one_hot_codes,
    accuracy=EXACT,
    dtypes=[int64],
    batch=lambda case: leading("tensor")(case) if case.kwargs.get("num_classes", -1) > 0 else None,
)
