"""Faults whose smallest case is known."""

import ctypes

import torch


def off(result):
    return result + 100


def crash(result):
    ctypes.string_at(0)


def error(result):
    raise RuntimeError("planted")


def strided(x):
    return not x.is_contiguous()


# op: (the property, when it goes wrong, how, the fewest elements that its tensors can have together)
FAULTS = {
    "sin": ("reference", lambda x: x.numel() >= 16, off, 16),
    "cos": ("reference", lambda x: x.isnan().any() and x.numel() > 2, error, 3),
    "tan": ("layout", strided, crash, 2),
    "atan": ("reference", lambda x: x.ndim >= 3, off, 1),
    "tanh": ("reference", lambda x: x.numel() > 32768, off, 32769),
    "exp": ("purity", lambda x: (x == -torch.inf).any(), crash, 1),
    "erf": ("batch", lambda x: x.ndim and x.shape[-1] % 8 == 1 and x.shape[-1] > 8, off, 9),
    "floor": ("reference", lambda x: (x < -1e6).any() and x.ndim == 2 and min(x.shape) > 1, error, 4),
    "add": ("reference", lambda a, b, alpha=1: alpha < 0 and torch.is_tensor(a) and torch.is_tensor(b), off, 2),
    "atan2": ("layout", lambda a, b: b.storage_offset() > 0, crash, 2),
    "maximum": ("reference", lambda a, b: a.numel() > b.numel() > 1, off, 5),
    "hypot": ("reference", lambda a, b: ((a == 0) & (b < 0)).any(), off, 2),
    "sum": ("reference", lambda x, keepdim=False, **_: keepdim and x.numel() >= 33, off, 33),
    "mean": ("layout", lambda x, **_: 0 in x.stride() and x.numel() > 1, error, 2),
    "amax": ("reference", lambda x, dim=(), **_: isinstance(dim, tuple) and len(dim) > 1, crash, 1),
    "mm": ("reference", lambda a, b: a.shape[1] > 8 and a.numel() and b.numel(), off, 18),
    "bmm": ("reference", lambda a, b: len(a) > 2 and a.numel() and b.numel(), crash, 6),
    "cumsum": ("reference", lambda x, dim, **_: x.ndim and x.shape[dim] > 64 and x.numel(), off, 65),
    "lerp": ("reference", lambda a, b, w: torch.is_tensor(w) and w.ndim > max(a.ndim, b.ndim), error, 3),
    "sqrt": ("out", lambda x, out=None: out is not None and strided(out), crash, 2),
}


def plant(name, when, how):
    right = getattr(torch, name)
    setattr(torch, name, lambda *a, **k: how(right(*a, **k)) if when(*a, **k) else right(*a, **k))


def plant_all():
    for name, (_, when, how, _) in FAULTS.items():
        plant(name, when, how)
