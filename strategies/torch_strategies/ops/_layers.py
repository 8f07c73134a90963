"""What activations, normalizations and losses share."""

from typing import Any

import numpy as np

from ..dtype import Array

F = "torch.nn.functional."


def log_softmax(x: Array, axis: int) -> Array:
    axes = axis if x.ndim else None
    shifted = x - x.max(axes, keepdims=True, initial=-np.inf)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axes, keepdims=True)))


def softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(x, 0))


def largest(values: Array) -> float:
    """The greatest finite magnitude, or 1 if that is greater."""
    return float(np.abs(values).max(initial=1, where=np.isfinite(values)))


def per_channel(values: Array | None, rank: int, default: float) -> Any:
    """A vector over dim 1, shaped to broadcast against a tensor of `rank` dims."""
    return default if values is None else values.reshape(values.size, *[1] * (rank - 2))
