"""Every use of torch's private API. Properties run as source text, so most of it is text too."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

NEGATIVE_VIEW = "torch._neg_view({})"
VERSION = "{}._version"
FAKE_MODE = "torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)"
PER_SAMPLE_IMPORT = "from torch.nn.utils._per_sample_grad import call_for_per_sample_grads"
# Imported lazily by autograd, dispatch modes and fake tensors; a worker that lacks them pays for them on each restart.
LAZY_MODULES = (
    "torch.fx.experimental.symbolic_shapes",
    "torch._dynamo",
    "torch._subclasses",
    "torch._decomp.decompositions_for_jvp",
)


INDUCTOR = "torch._dynamo.lookup_backend('inductor')"
# The errors by which Dynamo says that it cannot trace something.
COMPILE_LIMITS = ("Unsupported", "UserError")


def library_schema(fn: Any) -> Any:
    """The schema of a `torch.library` op, in any of its three forms, or None for another callable."""
    import torch

    if isinstance(fn, torch._library.custom_ops.CustomOpDef):
        fn = fn._opoverload
    if isinstance(fn, torch._ops.OpOverloadPacket):
        fn = getattr(fn, fn.overloads()[0])
    return fn._schema if isinstance(fn, torch._ops.OpOverload) else None


def negative_view(tensor: "torch.Tensor") -> "torch.Tensor":
    return tensor._neg_view()


# A wrapper subclass that refuses what would bypass any subclass, and a dispatch mode that changes nothing.
WRAPPER_SUBCLASS = """\
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
class Wrapped(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    def __new__(cls, inner):
        self = cls._make_wrapper_subclass(cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype, device=inner.device)
        torch._C._set_conj(self, inner.is_conj()), torch._C._set_neg(self, inner.is_neg())
        self.inner = inner
        return self
    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs={}):
        given = dict(zip([a.name for a in func._schema.arguments], args)) | kwargs
        written = tree_leaves([given.get(a.name) for a in func._schema.arguments if a.alias_info and a.alias_info.is_write])
        assert all(t is None or isinstance(t, cls) for t in written), f"{func} writes a subclass into a plain tensor"
        assert not func.__name__.startswith("resize_"), f"{func} resizes a subclass"
        inner_args, inner_kwargs = tree_map_only(cls, lambda t: t.inner, (args, kwargs))
        with torch.overrides.enable_reentrant_dispatch():
            result = func(*inner_args, **inner_kwargs)
        return return_and_correct_aliasing(func, args, kwargs, tree_map_only(torch.Tensor, cls, result))
class Mode(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs={}):
        return func(*args, **kwargs)
def unwrap(result):
    return tree_map_only(Wrapped, lambda t: t.inner, result)"""
