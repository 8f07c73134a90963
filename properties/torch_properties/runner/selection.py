"""Which tests a run has, from the names that the user typed."""

import re
from collections.abc import Iterable, Sequence

from torch_strategies.capability import capabilities
from torch_strategies.catalog import catalog, find, unknown
from torch_strategies.dtype import ALL, DType
from torch_strategies.entry import Op
from torch_strategies.style import DEFAULT, Style

from ..laws import laws
from ..laws._law import Law, Target

_DTYPES = {dtype.name: dtype for dtype in ALL}
_DTYPE_ALIASES = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "long": "int64",
    "int": "int32",
    "short": "int16",
}
_DTYPE_ALIASES |= {"cfloat": "complex64", "cdouble": "complex128"}
_SECONDS = {"s": 1, "m": 60, "h": 3600}


class BadOption(ValueError):
    """Something that the user typed cannot be used. The message says what."""


def _split(names: Iterable[str]) -> list[str]:
    return [part.strip() for name in names for part in name.split(",")]


def select_ops(patterns: Sequence[str]) -> list[Op]:
    try:
        chosen = {op.name for pattern in _split(patterns) for op in find(pattern)}
    except LookupError as error:
        raise BadOption(str(error)) from None
    return [op for name, op in catalog().items() if name in chosen or not patterns]


def select_laws(names: Sequence[str]) -> list[Law]:
    wanted = _split(names)
    for name in wanted:
        if name not in laws():
            raise BadOption(unknown("property", name, laws()))
    return [law for name, law in laws().items() if name in wanted or not (wanted or law.opt_in)]


def select_dtypes(names: Iterable[object]) -> list[DType]:
    wanted = [
        _DTYPE_ALIASES.get(name, name) for name in (part.removeprefix("torch.") for part in _split(map(str, names)))
    ]
    for name in wanted:
        if name not in _DTYPES:
            raise BadOption(unknown("dtype", name, _DTYPES))
    return [dtype for dtype in ALL if dtype.name in wanted or not wanted]


def targets(
    ops: Sequence[Op],
    chosen: Sequence[Law],
    dtypes: Sequence[DType],
    devices: Sequence[str],
    style: Style = DEFAULT,
    peer: str = "",
) -> list[Target]:
    every = (
        Target(op, law, capabilities(op), device, dtypes, style, peer * (device == "cpu" and law.off_cpu))
        for law in chosen
        for op in ops
        if law.covers(op, capabilities(op))
        for device in devices
        if device != "cpu" or peer or not law.off_cpu
    )
    return [target for target in every if target.dtypes]


def parse_budget(text: str) -> float:
    """Seconds from "90s", "20m", "6h" or "1h30m"."""
    part = r"(\d+(?:\.\d+)?)\s*([smh])"
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(part, text.lower()))
    if not re.fullmatch(rf"(\s*{part})+\s*", text.lower()) or not seconds:
        raise BadOption(f"--budget must be a time above zero such as 90s, 20m or 6h, not {text!r}")
    return seconds


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise BadOption(f"--shard must be I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(match[1]), int(match[2])
