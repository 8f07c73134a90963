"""The arguments of `check`, read and checked."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch
from hypothesis import strategies as st

from torch_strategies.catalog import unknown
from torch_strategies.dtype import FLOATS

from ..runner.selection import select_dtypes
from .callee import Callee
from .checking import SHARES, Checker
from .inputs import Bounds, FromSignature, FromStrategy, Inputs
from .subject import entry_for

# These ask more than a kernel usually promises.
ONLY_WHEN_NAMED = ("subclass", "errors", "compile")


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple | set) else [value]


def _among(keyword: str, what: str, given: Any, known: Collection[str]) -> list[str]:
    for each in _listed(given):
        if each not in known:
            raise ValueError(f"{keyword}: {unknown(what, str(each), known)}")
    return _listed(given)


def _devices(given: Any) -> list[str]:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    present, chosen = ["cpu", *([accelerator.type] if accelerator else [])], list(map(str, _listed(given)))
    for device in chosen:
        if device.partition(":")[0] not in present:
            raise ValueError(f"devices: {device!r} is not available here (present: {', '.join(present)})")
    return sorted(chosen or present, key=lambda device: device != "cpu")


def checker(
    fn: Any,
    signature: str | st.SearchStrategy[Any],
    *,
    reference: Callable[..., Any] | None = None,
    dtypes: Any = None,
    devices: Any = None,
    properties: str | Sequence[str] | None = None,
    skip: str | Sequence[str] | None = None,
    sizes: Mapping[str, int | tuple[int | None, int | None]] | None = None,
    values: Bounds | Mapping[str, Bounds] | None = None,
    sentinels: float | Sequence[float] | Mapping[str, Any] | None = None,
    options: Mapping[str, list[Any]] | None = None,
    mutates: str | Sequence[str] | None = None,
    seed: int = 0,
    seconds: float | None = None,
    in_process: bool = False,
    **others: Any,
) -> Checker:
    _among("check", "keyword", list(others), checker.__kwdefaults__ or ())
    for keyword, given in (("fn", fn), ("reference", print if reference is None else reference)):
        if not callable(given):
            raise TypeError(f"{keyword} must be callable, not a {type(given).__name__}")
        if isinstance(given, type) and issubclass(given, torch.nn.Module):
            raise TypeError(f"{keyword} must be a module, not its class: {given.__name__}(...)")
    if seconds is not None and not 0 < seconds < math.inf:
        raise ValueError(f"seconds={seconds!r} must be a time above zero")
    callee = Callee(fn)
    inputs: Inputs
    if isinstance(signature, str):
        inputs = FromSignature(signature, callee, sizes, values, sentinels, options)
        chosen = select_dtypes(_listed(dtypes)) if dtypes else list(FLOATS)
    elif not isinstance(signature, st.SearchStrategy):
        raise TypeError(
            f"signature must be a string such as '(*b, d), (d)' or a Hypothesis strategy, not a {type(signature).__name__}"
        )
    elif sizes or values or sentinels or options:
        raise ValueError("sizes=, values=, sentinels= and options= go with a signature; with a strategy, say it there")
    else:
        inputs = FromStrategy(signature, callee, seed)
        chosen = [dtype for dtype in select_dtypes(_listed(dtypes)) if dtype in inputs.pool]
        if not chosen:
            raise ValueError(f"dtypes: the strategy gives only {', '.join(dtype.name for dtype in inputs.pool)}")
    valid = [law for law in (*SHARES, *ONLY_WHEN_NAMED) if law != "opcheck" or callee.is_library_op]
    named = _among("properties", "property", properties, valid) or [law for law in valid if law in SHARES]
    wanted = [law for law in valid if law in named and law not in _among("skip", "property", skip, valid)]
    changed = {*_among("mutates", "argument", mutates, inputs.names), *callee.writes}
    op = entry_for(callee, inputs, reference, [variable for name, variable in inputs.names.items() if name in changed])
    return Checker(op, inputs, wanted, chosen, bool(dtypes), _devices(devices), seed, seconds, in_process)
