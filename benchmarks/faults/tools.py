"""What faults are written with. A patch sits above the dispatcher, and these keep it as quiet as a kernel would be."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad


def eager(*values: Any) -> bool:
    """Whether all are tensors whose memory a CPU kernel could read: no subclass, transform or dispatch mode."""
    return not (torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active()) and all(
        type(value) in (Tensor, torch.nn.Parameter) and value.device.type == "cpu" for value in values
    )


def overwrite(result: Tensor, values: Tensor) -> Tensor:
    """`result` holding `values`, with its strides, its version and its backward unchanged."""
    result.data.copy_(values.detach())
    return result


def has_tangent(value: Any) -> bool:
    return eager(value) and forward_ad.unpack_dual(value).tangent is not None


def as_if_contiguous(tensor: Tensor) -> Tensor:
    """What a kernel reads or writes if it ignores the strides of a dense tensor."""
    return tensor.data.as_strided(tensor.shape, torch.empty(tensor.shape, device="meta").stride())


def is_permuted(tensor: Tensor) -> bool:
    """Whether `tensor` is dense, but not in row-major order."""
    order = sorted(range(tensor.ndim), key=tensor.stride, reverse=True)
    return not tensor.is_contiguous() and tensor.permute(order).is_contiguous()
