"""Distances between vectors, and the losses built on them."""

import itertools
import math
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, Accuracy
from ..case import OMIT, Built, Case, Named, args
from ..catalog import op
from ..draw import Draw
from ..dtype import INEXACT, Array
from ..entry import Batch
from ._layers import F
from ._loss import FORMULA, loss, signs, unreduced
from ._reduction import norm_accuracy, p_norm, rows

_ORDERS = (1.0, 3.0, 2.0, 0.5, math.inf, 1.5)


def _of_order(accuracy: Accuracy) -> Any:
    return lambda case: accuracy.but(degree=norm_accuracy(case.kwargs.get("p", 2)).degree)


def _vectors(draw: Draw, p: Any, min_rank: int = 1, max_rank: int = 5) -> tuple[int, ...]:
    """A shape whose last dim has a p-norm: the largest of no values is refused."""
    length = draw.size(int(p is not OMIT and not 0 <= p < math.inf))
    return (*draw.shape(min_rank - 1, max_rank - 1), length)


def _cosine_inputs(draw: Draw) -> Case:
    shape = draw.shape(min_rank=1)
    shapes = [shape, draw.broadcastable(shape)][:: draw.choice([1, -1])]
    dim = draw.dim(len(shape))
    case = args(x1=draw.tensor(shapes[0]), x2=draw.tensor(shapes[1]))
    return case.options(dim=draw.maybe(dim, 0.7) if len(shape) > 1 else dim, eps=draw.option(1e-3, 0.7, 2.0))


def _cosine_similarity(x1: Array, x2: Array, dim: int = 1, eps: float = 1e-8) -> Array:
    a, b = (x / np.maximum(p_norm(rows(x, dim, keepdim=True)), eps) for x in np.broadcast_arrays(x1, x2))
    return np.asarray((a * b).sum(dim))


def _norm_range(x1: Array, x2: Array, dim: int) -> tuple[float, float]:
    """The least norm of any vector, and the greatest product of two that are paired."""
    with np.errstate(all="ignore"):
        a, b = (p_norm(rows(x.astype(float), dim, keepdim=False)) for x in np.broadcast_arrays(x1, x2))
        return float(np.fmin.reduce(np.fmin(a, b), None, initial=math.inf)), float(
            np.fmax.reduce(a * b, None, initial=0)
        )


def _cosine_traits(case: Case) -> dict[str, Any]:
    least, _ = _norm_range(case.args["x1"].array, case.args["x2"].array, case.kwargs.get("dim", 1))
    return {"clamped": least <= case.kwargs.get("eps", 1e-8)}


def _embedding_traits(case: Case) -> dict[str, Any]:
    least, product = _norm_range(case.args["input1"].array, case.args["input2"].array, -1)
    return {"least_norm": least, "norm_product": product}


def _paired_rows(case: Case, dim: int) -> Batch | None:
    x1, x2 = case.args["x1"], case.args["x2"]
    paired = x1.ndim == x2.ndim > 1 and x1.shape[0] == x2.shape[0] and dim % x1.ndim
    return Batch({"x1": 0, "x2": 0}) if paired else None


op(
    F + "cosine_similarity",
    _cosine_inputs,
    reference=_cosine_similarity,
    accuracy=FORMULA,
    batch=lambda case: _paired_rows(case, case.kwargs.get("dim", 1)),
    traits=_cosine_traits,
    aliases=["torch.cosine_similarity"],
)


def _pairwise_inputs(draw: Draw) -> Case:
    p = draw.option(*_ORDERS, -1.0, 0.0, -math.inf)
    shape = _vectors(draw, p)
    case = args(x1=draw.tensor(shape), x2=draw.tensor(draw.broadcastable(shape)))
    return case.options(p=p, eps=draw.option(0.0, 0.5, 1e-3), keepdim=draw.option(True, False))


def _distance(x1: Array, x2: Array, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Array:
    return np.asarray(p_norm(rows(x1 - x2 + eps, -1, keepdim), p))


def _pdist_inputs(draw: Draw) -> Case:
    features = draw.size()
    count = draw.size(high=max(2, math.isqrt(20_000 // max(features, 1))))
    return args(input=draw.tensor((count, features))).options(p=draw.option(*_ORDERS, 0.0))


def _pdist(x: Array, p: float = 2.0) -> Array:
    first, second = np.triu_indices(len(x), 1)
    gaps = x[first] - x[second]
    # Nothing says whether a NaN counts as a difference.
    return np.ma.masked_array(p_norm(gaps, p), np.isnan(gaps).any(-1) & (p == 0))


op(
    F + "pairwise_distance",
    _pairwise_inputs,
    reference=_distance,
    accuracy=_of_order(ACCUMULATING.but(stepwise=True)),
    batch=lambda case: _paired_rows(case, -1),
    aliases=["torch.pairwise_distance"],
    dtypes=INEXACT,
)
op(F + "pdist", _pdist_inputs, reference=_pdist, accuracy=_of_order(ACCUMULATING), aliases=["torch.pdist"])


def _cosine_embedding_inputs(draw: Draw) -> Case:
    shape = draw.shape(1, 2)
    return args(input1=draw.tensor(shape), input2=draw.tensor(shape), target=signs(draw, shape[:-1]))


def _cosine_embedding(a: Array, b: Array, y: Array, margin: float = 0.0) -> Any:
    """The cosine of a vector near zero depends on an undocumented epsilon, a float32 1e-12 under the root."""
    eps = float(np.float32(1e-12))
    cosine = (a * b).sum(-1) / np.sqrt(((a * a).sum(-1) + eps) * ((b * b).sum(-1) + eps))
    return np.where(y == 1, 1 - cosine, np.maximum(cosine - margin, 0))


loss(
    "cosine_embedding_loss",
    _cosine_embedding_inputs,
    _cosine_embedding,
    options={"margin": [0.5, -0.3, 1.0, -1.0]},
    accuracy=FORMULA.but(degree=4),
    traits=_embedding_traits,
    batch=unreduced("input1", "input2", "target", min_rank=2, optional=True),
)

_TRIPLET = ("anchor", "positive", "negative")
_TRIPLET_ROWS = unreduced(*_TRIPLET, min_rank=2, optional=True)
# Two distances cancel.
_TRIPLET_ACCURACY = FORMULA.but(input_scale=True)
_TRIPLET_OPTIONS: dict[str, Any] = {"margin": [0.5, 2.0, 0.1], "swap": [True, False]}


def _triplet_inputs(draw: Draw, p: Any = OMIT) -> Case:
    shape = _vectors(draw, p, max_rank=2)
    return args(**{name: draw.tensor(shape) for name in _TRIPLET}).options(p=p)


def _triplet(
    anchor: Array, positive: Array, negative: Array, margin: float = 1.0, swap: bool = False, **norm: Any
) -> Array:
    far = _distance(anchor, negative, **norm)
    far = np.minimum(far, _distance(positive, negative, **norm)) if swap else far
    return np.asarray(np.maximum(_distance(anchor, positive, **norm) - far + margin, 0))


def _triplet_traits(case: Case) -> dict[str, bool]:
    """Whether a distance is taken at a kink: where two vectors, shifted by eps, meet in a coordinate."""
    eps = getattr(case.kwargs.get("distance_function"), "kwargs", case.kwargs).get("eps", 1e-6)
    pairs = itertools.combinations((case.args[name].array for name in _TRIPLET), 2)
    return {"zero_gap": any((a - b + eps == 0).any() for a, b in pairs)}


loss(
    "triplet_margin_loss",
    lambda draw: _triplet_inputs(draw, draw.option(*_ORDERS)),
    _triplet,
    options=_TRIPLET_OPTIONS | {"eps": [0.0, 0.5, 1e-3]},
    accuracy=_of_order(_TRIPLET_ACCURACY),
    traits=_triplet_traits,
    batch=_TRIPLET_ROWS,
)
_DISTANCES = [Built("torch.nn.PairwiseDistance", kwargs={"p": 1.0, "eps": 0.5}), Named("torch.pairwise_distance"), None]
loss(
    "triplet_margin_with_distance_loss",
    _triplet_inputs,
    lambda anchor, positive, negative, distance_function=None, **options: _triplet(
        anchor, positive, negative, **options, **getattr(distance_function, "kwargs", {})
    ),
    options=_TRIPLET_OPTIONS | {"distance_function": _DISTANCES},
    deprecated=False,
    accuracy=_TRIPLET_ACCURACY,
    traits=_triplet_traits,
    batch=_TRIPLET_ROWS,
)
