"""Hypothesis strategies for PyTorch: shapes, dtypes, scalars, layouts, tensors, and valid calls of ops and modules."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .layout import Layout
    from .public.call import Call, calls, modules, sequentials, signatures
    from .public.number import dtypes, promotion_pairs, scalars
    from .public.shape import broadcastable_pairs, broadcastable_shapes, dim_tuples, dims, shapes
    from .public.tensor import distributions, layouts, operands, tensors

__all__ = [
    "Call", "Layout", "broadcastable_pairs", "broadcastable_shapes", "calls", "dim_tuples", "dims", "distributions",
    "dtypes", "layouts", "modules", "operands", "promotion_pairs", "scalars", "sequentials", "shapes", "signatures", "tensors",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    # On first use, so that reading the catalog does not load torch.
    for file in ("shape", "number", "tensor", "call") if name in __all__ else ():
        if name in (found := vars(importlib.import_module(f"{__name__}.public.{file}"))):
            return globals().setdefault(name, found[name])
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
