"""Losses of each element alone: regression, likelihoods and margins."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from ..accuracy import Accuracy
from ..case import Case, args
from ..catalog import leave_out
from ..draw import Draw
from ..dtype import INEXACT, Array
from ..entry import Generator
from ..value import Range
from ._layers import largest, softplus
from ._loss import FORMULA, PROBABILITY, loss, signs, weights

_MARGINS = [0.5, 2.0, 0.0, -0.5]
_DIFFERENCE = FORMULA.but(floor=0.0)


def _pair(input: Mapping[str, Any] = {}, target: Mapping[str, Any] = {}) -> Generator:
    """An input and a target of one shape, each drawn with its own keywords."""

    def generate(draw: Draw) -> Case:
        shape = draw.shape()
        return args(input=draw.tensor(shape, **input), target=draw.tensor(shape, **target))

    return generate


def _labelled(*names: str) -> Generator:
    def generate(draw: Draw) -> Case:
        shape = draw.shape()
        return args(**{name: draw.tensor(shape) for name in names}, target=signs(draw, shape))

    return generate


def _element_weights(draw: Draw, case: Case) -> Any:
    return draw.maybe(draw.tensor(case.args["input"].shape, draw.dtype.real, typical=Range(0)), 0.3)


def _broadcast_weights(draw: Draw, case: Case) -> Any:
    return weights(draw, draw.broadcastable(case.args["input"].shape, 0.6))


def _weighted_mean(losses: Array, weight: Array | None) -> Any:
    return losses if weight is None else (losses * weight, weight.sum())


def _huber(x: Array, y: Array, delta: float = 1.0, weight: Any = 1) -> Array:
    gap = np.abs(x - y)
    return np.asarray(np.where(gap < delta, gap * gap / 2, delta * (gap - delta / 2)) * weight)


_WEIGHTED = {"weight": _element_weights}
loss(
    "l1_loss",
    _pair(),
    lambda x, y, weight=None: _weighted_mean(np.abs(x - y), weight),
    options=_WEIGHTED,
    accuracy=_DIFFERENCE,
    dtypes=INEXACT,
)
loss(
    "mse_loss",
    _pair(),
    lambda x, y, weight=None: _weighted_mean((x - y) ** 2, weight),
    options=_WEIGHTED,
    accuracy=_DIFFERENCE.but(degree=3),
)
loss(
    "smooth_l1_loss",
    _pair(),
    lambda x, y, beta=1.0: _huber(x, y, beta) / beta if beta else np.abs(x - y),
    options={"beta": [0.5, 2.0, 0.0, 0.1]},
    accuracy=_DIFFERENCE,
)
loss(
    "huber_loss",
    _pair(),
    _huber,
    options={"delta": [0.5, 2.0, 0.1]} | _WEIGHTED,
    deprecated=False,
    accuracy=_DIFFERENCE.but(degree=3),
)


def _binary_cross_entropy(x: Array, y: Array, weight: Any = 1) -> Array:
    """The logarithms are documented to be clamped at -100."""
    return np.asarray(-weight * (y * np.maximum(np.log(x), -100) + (1 - y) * np.maximum(np.log1p(-x), -100)))


def _with_logits(x: Array, y: Array, weight: Any = 1, pos_weight: Any = 1) -> Array:
    return np.asarray(weight * (pos_weight * y * softplus(-x) + (1 - y) * softplus(x)))


def _log_sum_exp_accuracy(case: Case) -> Accuracy:
    """The documented log-sum-exp trick takes the difference of terms as large as the logit, before it is weighted."""
    return FORMULA.but(floor=math.prod(largest(spec.array) for spec in case.tensors.values()))


loss(
    "binary_cross_entropy",
    _pair({"within": PROBABILITY}, {"within": PROBABILITY}),
    _binary_cross_entropy,
    options={"weight": _broadcast_weights},
)
loss(
    "binary_cross_entropy_with_logits",
    _pair(target={"within": PROBABILITY}),
    _with_logits,
    options={"weight": _broadcast_weights, "pos_weight": _broadcast_weights},
    accuracy=_log_sum_exp_accuracy,
)


def _kl_div_inputs(draw: Draw) -> Case:
    log_target = draw.option(True, False)
    target = {"typical": Range(high=0)} if log_target is True else {"within": Range(0), "typical": PROBABILITY}
    return _pair(target=target)(draw).options(log_target=log_target)


def _exp_overflows(name: str, by_default: bool, law: str, case: Case) -> str | None:
    if law != "reference" or not (case.init | case.kwargs).get(f"log_{name}", by_default):
        return None
    spec = case.tensors[name]
    overflows = ((spec.array > np.log(spec.dtype.max)) & np.isfinite(spec.array)).any()
    return f"the documented exp({name}) overflows, as the note on numerical accuracy allows" if overflows else None


loss(
    "kl_div",
    _kl_div_inputs,
    lambda x, y, log_target=False: np.exp(y) * (y - x) if log_target else special.xlogy(y, y) - y * x,
    more_reductions=("batchmean",),
    exempt_when=partial(_exp_overflows, "target", False),
)


def _poisson_inputs(draw: Draw) -> Case:
    log_input = draw.option(False, True)
    case = _pair({"typical": Range(0) if log_input is False else None}, {"typical": Range(0)})(draw)
    return case.options(log_input=log_input, full=draw.option(True, False), eps=draw.option(1e-3, 0.5))


def _poisson(x: Array, y: Array, log_input: bool = True, full: bool = False, eps: float = 1e-8) -> Array:
    stirling = np.where(y <= 1, 0, y * np.log(y) - y + np.log(2 * math.pi * y) / 2) if full else 0
    return np.asarray((np.exp(x) - y * x if log_input else x - y * np.log(x + eps)) + stirling)


def _gaussian_inputs(draw: Draw) -> Case:
    shape = draw.shape()
    # One variance may serve a whole dim, or the last dim may be left out.
    flattened = draw.integer(0, max(len(shape) - 1, 0))
    shared = tuple(1 if dim == flattened else size for dim, size in enumerate(shape))
    var_shape = draw.choice([shape, shape, shared, shape[:-1], None])
    var = draw.choice([0.5, 2.0, 0.0]) if var_shape is None else draw.tensor(var_shape, within=Range(0))
    case = args(input=draw.tensor(shape), target=draw.tensor(shape), var=var)
    return case.options(full=draw.option(True, False), eps=draw.option(1e-3, 0.3))


def _gaussian(x: Array, y: Array, var: Any, full: bool = False, eps: float = 1e-6) -> Array:
    var = np.maximum(var[..., None] if 0 < np.ndim(var) < x.ndim else var, eps)
    return np.asarray((np.log(var) + (x - y) ** 2 / var + full * math.log(2 * math.pi)) / 2)


def _clamps(case: Case) -> bool:
    var = case.tensors.get("var")
    return var is not None and bool((var.array <= case.kwargs.get("eps", 1e-6)).any())


def _clamped_variance(law: str, case: Case) -> str | None:
    ignored = law in ("gradient", "second_order") and "var" in case.setup.get("grad", ()) and _clamps(case)
    return "autograd is documented to ignore the clamping of var" if ignored else None


loss("poisson_nll_loss", _poisson_inputs, _poisson, exempt_when=partial(_exp_overflows, "input", True))
loss(
    "gaussian_nll_loss",
    _gaussian_inputs,
    _gaussian,
    deprecated=False,
    accuracy=FORMULA.but(degree=3),
    exempt_when=_clamped_variance,
    traits=lambda case: {"clamped": _clamps(case)},
)
loss("soft_margin_loss", _labelled("input"), lambda x, y: softplus(-y * x))
loss(
    "hinge_embedding_loss",
    _labelled("input"),
    lambda x, y, margin=1.0: np.where(y == 1, x, np.maximum(margin - x, 0)),
    options={"margin": _MARGINS},
)
loss(
    "margin_ranking_loss",
    _labelled("input1", "input2"),
    lambda a, b, y, margin=0.0: np.maximum(margin - y * (a - b), 0),
    options={"margin": _MARGINS},
)
leave_out(
    "undocumented, and reached through the function of the same name in torch.nn.functional",
    *("torch.binary_cross_entropy_with_logits", "torch.cosine_embedding_loss", "torch.ctc_loss", "torch.kl_div"),
    *("torch.hinge_embedding_loss", "torch.margin_ranking_loss", "torch.poisson_nll_loss", "torch.triplet_margin_loss"),
)
