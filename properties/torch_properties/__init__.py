"""Property tests for PyTorch, and for your own kernels."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .kernels.api import as_tests, check
    from .kernels.coverage import Coverage

__all__ = ["Coverage", "as_tests", "check"]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line and the pytest plugin start without loading torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.kernels.api"), name)
