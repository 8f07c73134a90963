"""Activation functions, and the softmax family."""

from typing import Any

import numpy as np
from scipy import special

from ..accuracy import ACCUMULATING, ELEMENTWISE, EXACT, Accuracy
from ..case import OMIT, Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import FLOATS, Array, float16
from ..entry import leading
from ._elementwise import TENSOR, operands, sigmoid, unary
from ._layers import F, largest, log_softmax, per_channel, softplus
from ._reduction import DTYPE, converted, other_than_dim

# Formulas such as x * (1 + erf) / 2 and x - tanh(x) are accurate relative to x.
_RELATIVE_TO_INPUT = ELEMENTWISE.but(input_scale=True)
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# Every float dtype holds these, so that a comparison with them has one answer.
_WIDTHS = [1.0, 0.25, 0.0, 2.5, 2]


def _elu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _gate(x: Array) -> Array:
    return np.asarray(np.clip(x / 6 + 0.5, 0, 1))


def _gated(x: Array, gate: Array) -> Array:
    """At -inf the documented product is NaN and its limit is 0, and either will do."""
    return np.ma.masked_array(x * gate, x == -np.inf)


def _gelu(x: Array, approximate: str = "none") -> Array:
    return _gated(
        x, special.ndtr(x) if approximate == "none" else special.expit((8 / np.pi) ** 0.5 * (x + 0.044715 * x**3))
    )


def _softplus(x: Array, beta: float = 1.0, threshold: float = 20.0) -> Array:
    return np.where(beta * x > threshold, x, softplus(beta * x) / beta)


def _level(draw: Draw, case: Case) -> Any:
    """A threshold or bound that the input's dtype holds."""
    if not draw.dtype.inexact:
        return draw.choice([1, 0, 3, 6] + [-2] * (draw.dtype.min < 0))
    return draw.choice([0.5, 0.0, -1.0, 2, -0.25, 6.0, -2.5] + [np.inf, -np.inf] * (not draw.calm))


def _hardtanh_inputs(draw: Draw) -> Case:
    case = operands({"input": TENSOR})(draw)
    low, high = sorted([_level(draw, case), _level(draw, case)])
    # torch refuses the default min_val of -1 for an unsigned tensor.
    return case.options(min_val=low, max_val=high) if draw.flag(0.7) or draw.dtype.min == 0 else case


unary(F + "relu", lambda x: np.maximum(x, 0), accuracy=EXACT, aliases=["torch.relu", "torch.Tensor.relu"])
unary(F + "relu6", lambda x: np.clip(x, 0, 6), accuracy=EXACT)
op(
    F + "hardtanh",
    _hardtanh_inputs,
    reference=lambda x, min_val=-1, max_val=1: np.clip(x, min_val, max_val),
    accuracy=EXACT,
    elementwise=True,
)
unary(
    F + "threshold",
    lambda x, threshold, value: np.where(x <= threshold, value, x),
    accuracy=EXACT,
    options={"threshold": _level, "value": lambda draw, case: draw.scalar()},
    aliases=["torch.threshold"],
)
unary(
    F + "leaky_relu",
    lambda x, negative_slope=0.01: np.where(x > 0, x, negative_slope * x),
    options={"negative_slope": [0.2, 0.0, 1.0, -0.5, 3]},
)
unary(F + "elu", _elu, options={"alpha": [0.3, 2.0, 0.0, -1.5]})
unary(F + "selu", lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA), aliases=["torch.selu"])
unary(
    F + "celu",
    lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
    options={"alpha": [0.3, 2.0, -1.5]},
    aliases=["torch.celu"],
)
unary(F + "gelu", _gelu, accuracy=_RELATIVE_TO_INPUT, options={"approximate": ["tanh", "none"]})
# A gate that is subnormal may be flushed before it is multiplied.
unary(F + "silu", lambda x: _gated(x, sigmoid(x)), accuracy=ELEMENTWISE.but(floor=1e-290))
unary(F + "mish", lambda x: _gated(x, np.tanh(softplus(x))))
unary(F + "hardswish", lambda x: _gated(x, _gate(x)), accuracy=_RELATIVE_TO_INPUT)
unary(F + "hardsigmoid", _gate, accuracy=ELEMENTWISE.but(floor=0.5))
unary(F + "logsigmoid", lambda x: -softplus(-x))
unary(F + "softplus", _softplus, options={"beta": [2.0, 0.3, -1.0, 10], "threshold": [1.0, 0.25, 5, -1.0, 100.0]})
unary(
    F + "hardshrink",
    lambda x, lambd=0.5: np.where(np.abs(x) <= lambd, 0, x),
    accuracy=EXACT,
    options={"lambd": [*_WIDTHS, -1.0]},
    aliases=["torch.hardshrink", "torch.Tensor.hardshrink"],
)
unary(F + "softshrink", lambda x, lambd=0.5: x - np.clip(x, -lambd, lambd), options={"lambd": [*_WIDTHS, 0.3]})
unary(F + "softsign", lambda x: x / (1 + np.abs(x)), int_to_float=True)
unary(F + "tanhshrink", lambda x: x - np.tanh(x), int_to_float=True, accuracy=_RELATIVE_TO_INPUT)
# These forward to torch.sigmoid and torch.tanh, whose entries cover the other dtypes.
unary(F + "sigmoid", sigmoid, dtypes=FLOATS)
unary(F + "tanh", np.tanh, dtypes=FLOATS)


def _rrelu_inputs(draw: Draw) -> Case:
    lower, upper = draw.choice([(OMIT, OMIT), (0.1, 0.9), (0.25, 0.25), (0.0, OMIT), (OMIT, 2.0), (-0.5, 0.2)])
    # torch says that training is not implemented for float16 on the CPU.
    training = draw.option(False) if draw.dtype is float16 else draw.option(True, False)
    return operands({"input": TENSOR})(draw).options(lower=lower, upper=upper, training=training)


def _rrelu(x: Array, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Array:
    drawn = training and lower != upper
    return np.ma.masked_array(np.where(x >= 0, x, x * ((lower + upper) / 2)), (x < 0) & drawn)


op(
    F + "rrelu",
    _rrelu_inputs,
    reference=_rrelu,
    accuracy=ELEMENTWISE,
    elementwise=True,
    random=lambda case: bool(case.kwargs.get("training")),
    aliases=["torch.rrelu"],
)


def _prelu_inputs(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    return args(input=x, weight=draw.tensor(draw.choice([x.shape[1:2] or (1,), x.shape[1:2] or (1,), (1,), ()])))


op(
    F + "prelu",
    _prelu_inputs,
    reference=lambda x, weight: np.where(x > 0, x, x * (per_channel(weight, x.ndim, 0) if x.ndim else weight.item())),
    accuracy=ELEMENTWISE,
    batch=leading("input"),
    aliases=["torch.prelu", "torch.Tensor.prelu"],
)


def _glu_inputs(draw: Draw) -> Case:
    shape = list(draw.shape(min_rank=1))
    dim = draw.maybe(draw.dim(len(shape)), 0.7)
    shape[-1 if dim is OMIT else dim] *= 2
    return args(input=draw.tensor(shape)).options(dim=dim)


def _glu_accuracy(case: Case) -> Accuracy:
    """A gate that is subnormal may be flushed before it is multiplied."""
    x = case.tensors["input"]
    dtype = x.dtype.accumulator
    return ELEMENTWISE.but(degree=2, floor=largest(x.array) * dtype.tiny / dtype.eps)


def _glu(x: Array, dim: int = -1) -> Array:
    value, gate = np.split(x, 2, dim)
    return np.asarray(value * sigmoid(gate))


op(
    F + "glu",
    _glu_inputs,
    reference=_glu,
    accuracy=_glu_accuracy,
    batch=other_than_dim,
)


def _along_dim(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    return args(input=x).options(dim=draw.dim(x.ndim))


def _log_softmax(x: Array, dim: int, dtype: Any = None) -> Array:
    return log_softmax(converted(x, dtype), dim)


def _softmax(x: Array, dim: int, dtype: Any = None) -> Array:
    return np.asarray(np.exp(_log_softmax(x, dim, dtype)))


_SOFTMAX: dict[str, Any] = {"options": DTYPE, "batch": other_than_dim, "dtypes": FLOATS}
_QUOTIENT = ACCUMULATING.but(degree=0)
# The logarithm of a sum that is at least 1 is accurate relative to 1.
_LOGARITHM = _QUOTIENT.but(floor=1.0)
for _name, _reference, _accuracy in (("softmax", _softmax, _QUOTIENT), ("log_softmax", _log_softmax, _LOGARITHM)):
    _facts = {"reference": _reference, "accuracy": _accuracy, **_SOFTMAX}
    op(f"torch.{_name}", _along_dim, aliases=[f"torch.special.{_name}"], **_facts)
    op(F + _name, _along_dim, **_facts)
op(
    F + "softmin",
    _along_dim,
    reference=lambda x, dim, dtype=None: _softmax(-x, dim, dtype),
    accuracy=_QUOTIENT,
    **_SOFTMAX,
)


def _gumbel_inputs(draw: Draw) -> Case:
    hard = draw.option(True, False)
    # A one-hot sample needs a class to choose.
    x = draw.tensor(draw.shape(low=int(hard is True)))
    return args(logits=x).options(tau=draw.option(0.5, 2, 10.0), hard=hard, dim=draw.maybe(draw.dim(x.ndim)))


def _gumbel_total(logits: Array, tau: float = 1, hard: bool = False, dim: int = -1, *, precision: Any) -> Array:
    """Each distribution sums to 1, unless its logits overflow or are not finite."""
    axis = dim if logits.ndim else None
    total = np.exp(log_softmax(logits, dim)).sum(axis)
    return np.ma.masked_array(total, ~(np.abs(logits) / tau < precision.max / 2).all(axis))


op(
    F + "gumbel_softmax",
    _gumbel_inputs,
    identity=lambda case: f"r.abs().sum({case.kwargs.get('dim', -1)})",
    reference=_gumbel_total,
    accuracy=_QUOTIENT,
    random=True,
    undrawn={"eps": "deprecated: torch warns that it has no effect"},
    exempt_when=lambda law, case: (
        "with hard=True the gradient is documented to be that of the soft sample"
        if case.kwargs.get("hard") and law in ("gradient", "second_order")
        else None
    ),
)
