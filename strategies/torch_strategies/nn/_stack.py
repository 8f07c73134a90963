"""Definitions of the layers that transformers and sequential stacks are built from."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.special import expit, ndtr

from ..case import OMIT, Built
from ..draw import Draw
from ..dtype import Array, DType
from ..ops._dense import parameter

ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "relu": lambda x, inplace=False: np.maximum(x, 0),
    "gelu": lambda x, approximate="none": (
        x * (expit(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)) if approximate == "tanh" else ndtr(x))
    ),
    "silu": lambda x, inplace=False: x * expit(x),
    "tanh": np.tanh,
}
ACTIVATION_MODULES = (
    Built("torch.nn.ReLU"),
    Built("torch.nn.GELU"),
    Built("torch.nn.GELU", (), {"approximate": "tanh"}),
    Built("torch.nn.SiLU"),
    Built("torch.nn.Tanh"),
)


def activate(activation: Any, x: Array) -> Any:
    """`activation` is a name, a function or a module."""
    name = getattr(activation, "path", activation).rpartition(".")[2].lower()
    return ACTIVATIONS[name](x, **getattr(activation, "kwargs", {}))


def norm_state(draw: Draw, size: int, bias: Any = True) -> dict[str, Any]:
    return {"weight": parameter(draw, size), "bias": OMIT if bias is False else parameter(draw, size)}


def standardised(x: Array, precision: DType, eps: float = 1e-5) -> Any:
    """The mean is rounded as a kernel's is. That moves its whole row, as no rounding of the inputs does, and so the
    spread among nearby inputs comes to include it."""
    mean = x.mean(-1, keepdims=True)
    rounded = precision.round(mean)
    centred = x - np.where(np.isfinite(rounded), rounded, mean)
    return centred / np.sqrt(((x - mean) ** 2).mean(-1, keepdims=True) + eps)


def layer_norm(x: Array, state: Mapping[str, Array], precision: DType, eps: float = 1e-5) -> Any:
    return standardised(x, precision, eps) * state["weight"] + state.get("bias", 0)
