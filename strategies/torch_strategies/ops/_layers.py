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


def per_channel(values: Array | None, rank: int, default: float) -> Any:
    """A vector over dim 1, shaped to broadcast against a tensor of `rank` dims."""
    return default if values is None else values.reshape(values.size, *[1] * (rank - 2))


def p_norm(x: Array, p: float, axis: Any = -1, keepdims: bool = False) -> Array:
    size = np.abs(x)
    if p == 0:
        return np.asarray(np.where(np.isnan(size), np.nan, size != 0).sum(axis, keepdims=keepdims))
    if p == np.inf:
        return np.asarray(size.max(axis, keepdims=keepdims, initial=0))
    if p == -np.inf:
        return np.asarray(size.min(axis, keepdims=keepdims, initial=np.inf))
    return np.asarray((size**p).sum(axis, keepdims=keepdims) ** (1 / p))


def norm_degree(p: float) -> float:
    """The highest power of its input that a p-norm forms, and 2 for a quotient or a root."""
    return max(abs(p), 2) if np.isfinite(p) else 2
