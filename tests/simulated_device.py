"""A PrivateUse1 device called "sim" that keeps its values on the CPU. A module of simulated_faults adds a fault."""

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("sim")
# Its random ops run on the CPU, so it has the CPU's generator.
torch.sim.get_rng_state = lambda device=None: torch.get_rng_state()
torch.sim.set_rng_state = lambda state, device=None: torch.set_rng_state(state)
torch.autograd.set_multithreading_enabled(False)
# Each takes an op and its result on the CPU, and gives the result to use.
FAULTS = []
RETURNS_CPU_TENSORS = set()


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
        with torch.overrides.enable_reentrant_dispatch():
            result = func(*inner_args, **inner_kwargs)
        for fault in FAULTS:
            result = fault(func, result)
        if leaves_device or func in RETURNS_CPU_TENSORS:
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
