"""Tensors from specs and arrays from tensors, by copying memory rather than by running torch's kernels.

torch is imported on first use, because the process that runs pytest reads this package and never needs it.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from .case import TensorSpec
from .dtype import Array, DType, bfloat16
from .layout import PLAIN
from .source import filler
from .torch_private import negative_view

if TYPE_CHECKING:
    import torch


def _stored(values: Array, dtype: DType) -> Array:
    return values.view(np.uint32) >> 16 if dtype is bfloat16 else values


def _allocated(values: Array, dtype: DType) -> "torch.Tensor":
    import torch

    # A tensor that NumPy has seen can never be resized, so hand torch's own copy to the op.
    if dtype.name == "complex32":
        return torch.from_numpy(values.copy()).to(torch.complex32)
    holder, copy = np.uint16 if dtype is bfloat16 else None, None if values.flags.writeable else True
    held = torch.from_numpy(np.array(_stored(values, dtype), holder, order="C", copy=copy))
    return (held.view(torch.bfloat16) if dtype is bfloat16 else held).clone(memory_format=torch.contiguous_format)


def build(spec: TensorSpec, device: str = "cpu") -> "torch.Tensor":
    """A new tensor with the spec's values and layout. Slots between its elements hold a value that shows if read."""
    layout, values = spec.layout, spec.array
    moves = device != "cpu" and not spec.host
    if layout == PLAIN and values.size:
        tensor = _allocated(values, spec.dtype)
        return tensor.to(device) if moves else tensor
    shape = layout.stored_shape(spec.shape)
    values = spec.stored
    values = np.conj(values) if layout.conj else values
    values = np.negative(values) if layout.neg else values
    strides, slots = layout.placement(shape)
    storage = np.full(slots, filler(spec.dtype), spec.dtype.holder)
    steps = [stride * storage.itemsize for stride in strides]
    np.ndarray(shape, storage.dtype, storage, layout.offset * storage.itemsize, steps)[...] = values
    tensor = _allocated(storage, spec.dtype)
    tensor = (tensor.to(device) if moves else tensor).as_strided(shape, strides, layout.offset)
    tensor = tensor.expand(spec.shape) if shape != spec.shape else tensor
    tensor = tensor.conj() if layout.conj else tensor
    return (negative_view(tensor) if layout.neg else tensor).detach()


def to_array(tensor: Any) -> Array:
    """A tensor's values in its dtype's holder. The array may share the tensor's memory."""
    import torch

    if tensor.layout is not torch.strided:
        tensor = tensor.to_dense()
    tensor = tensor.detach().cpu()
    if tensor.is_neg():
        return np.asarray(np.negative(to_array(negative_view(tensor))))
    if tensor.dtype is torch.bfloat16:
        bits = tensor.view(torch.uint16).numpy(force=True)
        return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)
    if tensor.dtype is torch.complex32:
        tensor = tensor.to(torch.complex64)
    return tensor.numpy(force=True)  # type: ignore[no-any-return]
