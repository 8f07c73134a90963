"""A PrivateUse1 device called "sim" that keeps its values on the CPU. SIM_FAULT names a fault to plant in it."""

import os

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("sim")
torch.autograd.set_multithreading_enabled(False)
aten, FAULT = torch.ops.aten, os.environ.get("SIM_FAULT", "")


class SimTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        layout = (inner.shape, inner.stride(), inner.storage_offset())
        self = cls._make_wrapper_subclass(cls, *layout, dtype=inner.dtype, device="sim:0")
        torch._C._set_conj(self, inner.is_conj())
        torch._C._set_neg(self, inner.is_neg())
        self.inner = inner
        return self

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inner_args, inner_kwargs = tree_map_only(cls, lambda x: x.inner, (args, kwargs))
        leaves_device = inner_kwargs.get("device") is not None and torch.device(inner_kwargs["device"]).type == "cpu"
        if "device" in inner_kwargs:
            inner_kwargs["device"] = "cpu"
        if FAULT == "unimplemented" and func is aten.sin.default:
            raise NotImplementedError("Could not run 'aten::sin' on sim")
        if FAULT == "no float64" and any(getattr(x, "dtype", None) == torch.float64 for x in args):
            raise TypeError("sim doesn't support float64")
        with torch.overrides.enable_reentrant_dispatch():
            result = func(*inner_args, **inner_kwargs)
        if FAULT == "wrong tail" and func is aten.sin.default and result.numel() > 8 and result.is_contiguous():
            result.view(-1)[-1] = 0
        if FAULT == "wrong gradient" and func is aten.cos.default:
            result = -result
        if leaves_device or (FAULT == "computes elsewhere" and func is aten.sin.default):
            return result
        return return_and_correct_aliasing(func, args, kwargs, tree_map_only(torch.Tensor, cls, result))


library = torch.library.Library("aten", "IMPL")
library.impl(
    "empty.memory_format", lambda size, dtype=None, **_: SimTensor(torch.empty(size, dtype=dtype)), "PrivateUse1"
)
library.impl(
    "empty_strided",
    lambda size, stride, dtype=None, **_: SimTensor(torch.empty_strided(size, stride, dtype=dtype)),
    "PrivateUse1",
)
