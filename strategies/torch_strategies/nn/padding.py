"""Padding layers."""

from functools import partial
from typing import Any

from ..accuracy import COPY
from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import Array
from ..ops._padding import fill_value, most_padding, padded, padded_input
from ..ops._window import RANKS, Spatial, each, samples
from ._spatial import functional_call, holding_options

_MODES = {
    "Zero": "constant",
    "Constant": "constant",
    "Reflection": "reflect",
    "Replication": "replicate",
    "Circular": "circular",
}


def _inputs(kind: str, rank: int, draw: Draw) -> Case:
    case = padded_input(draw, _MODES[kind], rank)
    sizes = case.tensors["input"].shape[-rank:]
    padding = min(draw.integer(0, 3), most_padding(_MODES[kind], min(sizes))) if draw.flag(0.3) else case.args["pad"]
    call = args(input=case.args["input"], padding=padding)
    return call.options(value=0 if (value := fill_value(draw)) is OMIT else value) if kind == "Constant" else call


def _reference(mode: str, rank: int, x: Array, padding: Any, value: Any = None) -> Array:
    return padded(x, each(padding, 2 * rank), mode, value)


def _functional(mode: str, rank: int, case: Case) -> str:
    options = {"pad": each(case.init["padding"], 2 * rank), "mode": mode, "value": case.init.get("value")}
    return functional_call("pad", case.args | options)


for kind, mode in _MODES.items():
    for rank in RANKS:
        facts = {"accuracy": COPY, "batch": samples(rank), "functional": partial(_functional, mode, rank)}
        shared = Spatial(partial(_inputs, kind, rank), partial(_reference, mode, rank), facts)
        holding_options(f"{kind}Pad{rank}d", "pad", shared)
