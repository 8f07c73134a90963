"""Recurrent layers and their cells, on padded and packed sequences."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from ..accuracy import NORMWISE
from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import FLOATS, Array, int64
from ..entry import Batch, leading
from ..ops._dense import (
    dropout_rate,
    drops_at_random,
    linear,
    parameter,
    random_has_no_reference,
)
from ._module import built, module

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
# Gates are of order one, and every step of the documented formulas is rounded.
_RECURRENT = NORMWISE.but(stepwise=True, floor=1)
States = tuple[Array, ...]


def _cell_state(draw: Draw, kind: str, inputs: int, hidden: int, bias: Any, projected: int = 0) -> dict[str, Any]:
    rows = _GATES[kind] * hidden
    state = {"weight_ih": parameter(draw, rows, inputs), "weight_hh": parameter(draw, rows, projected or hidden)}
    if bias is not False:
        state |= {"bias_ih": parameter(draw, rows), "bias_hh": parameter(draw, rows)}
    return state | ({"weight_hr": parameter(draw, projected, hidden)} if projected else {})


def _initial(draw: Draw, kind: str, shape: tuple[int, ...], hidden: int, projected: int = 0) -> Any:
    if not draw.flag(0.8):
        return OMIT
    h = draw.tensor((*shape, projected or hidden), calm=draw.flag())
    return (h, draw.tensor((*shape, hidden), calm=draw.flag())) if kind == "LSTM" else h


def _common(draw: Draw, kind: str, inputs: int, hidden: int) -> dict[str, Any]:
    nonlinearity = draw.option("relu", "tanh") if kind == "RNN" else OMIT
    return {"input_size": inputs, "hidden_size": hidden, "bias": draw.maybe(False, 0.3), "nonlinearity": nonlinearity}


def _cell(kind: str, draw: Draw) -> Case:
    hidden, inputs = draw.size(high=65), draw.size(high=300)
    samples, init = () if draw.flag(0.2) else (draw.size(),), _common(draw, kind, inputs, hidden)
    call = args(input=draw.tensor((*samples, inputs))).options(hx=_initial(draw, kind, samples, hidden))
    return built(draw, call, init, _cell_state(draw, kind, inputs, hidden, init["bias"]))


def _suffixes(layer: int, bidirectional: bool) -> list[str]:
    return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + bidirectional]


def _layers(kind: str, draw: Draw) -> Case:
    # Error messages demand that these three sizes be positive.
    hidden, inputs, steps = draw.size(1, 33), draw.size(1, 65), draw.size(1, 17)
    layers, both, batch_first = draw.choice([1, 1, 2, 2, 3]), draw.flag(0.35), draw.flag()
    projected = draw.integer(1, hidden - 1) if kind == "LSTM" and hidden > 1 and draw.flag(0.25) else 0
    init = _common(draw, kind, inputs, hidden) | {
        "num_layers": layers if layers > 1 else OMIT,
        "batch_first": batch_first or OMIT,
        "dropout": (layers > 1 and dropout_rate(draw)) or OMIT,
        "bidirectional": both or OMIT,
        "proj_size": projected or OMIT,
    }
    samples = () if draw.flag(0.15) else (draw.size(high=65),)
    call = args(input=draw.tensor((*samples, steps, inputs) if batch_first else (steps, *samples, inputs)))
    call = call.options(hx=_initial(draw, kind, (layers * (1 + both), *samples), hidden, projected))
    if samples and samples[0] and draw.flag(0.35):
        lengths, ordered = [draw.integer(1, steps) for _ in range(samples[0])], draw.flag()
        lengths = sorted(lengths, reverse=True) if ordered else lengths
        given = draw.literal(lengths, int64, host=True) if draw.flag(0.7) else lengths
        call = call.options(lengths=given, enforce_sorted=ordered)
    state: dict[str, Any] = {}
    for layer in range(layers):
        width = (projected or hidden) * (1 + both) if layer else inputs
        for suffix in _suffixes(layer, both):
            cell = _cell_state(draw, kind, width, hidden, init["bias"], projected)
            state |= {key + suffix: value for key, value in cell.items()}
    return built(draw, call, init, state)


def _packed_call(case: Case) -> str:
    """With `lengths`, the input is packed on the way in and the output padded on the way out."""
    if "lengths" not in case.kwargs:
        return ""
    batch_first = case.init.get("batch_first", False)
    ordered = "{enforce_sorted}" if "enforce_sorted" in case.kwargs else False
    packed = f"torch.nn.utils.rnn.pack_padded_sequence({{input}}, {{lengths}}, {batch_first}, {ordered})"
    call = f"{{module}}({packed}, {'{hx}' if 'hx' in case.kwargs else None})"
    steps = f"total_length={{input}}.size({batch_first:d})"
    return f"(lambda r: (torch.nn.utils.rnn.pad_packed_sequence(r[0], {batch_first}, {steps})[0], r[1]))({call})"


def _step(kind: str, init: Mapping[str, Any], weights: Mapping[str, Array], x: Array, states: States) -> States:
    given = linear(x, weights["weight_ih"], weights.get("bias_ih"))
    recalled = linear(states[0], weights["weight_hh"], weights.get("bias_hh"))
    total = given + recalled
    if kind == "RNN":
        return (np.maximum(total, 0) if init.get("nonlinearity") == "relu" else np.tanh(total),)
    size = total.shape[-1] // _GATES[kind]
    gates = [np.s_[..., gate * size : (gate + 1) * size] for gate in range(_GATES[kind])]
    opened = expit(total)
    if kind == "GRU":
        reset, update, new = gates
        candidate = np.tanh(given[new] + opened[reset] * recalled[new])
        return ((1 - opened[update]) * candidate + opened[update] * states[0],)
    enter, forget, new, leave = gates
    cell = opened[forget] * states[1] + opened[enter] * np.tanh(total[new])
    h = opened[leave] * np.tanh(cell)
    return linear(h, weights["weight_hr"]) if "weight_hr" in weights else h, cell


def _starting(kind: str, init: Mapping[str, Any], hx: Any, shape: tuple[int, ...]) -> States:
    if hx is not None:
        return tuple(hx) if kind == "LSTM" else (hx,)
    sizes = (init.get("proj_size") or init["hidden_size"], init["hidden_size"])
    return tuple(np.zeros((*shape, size)) for size in sizes[: 1 + (kind == "LSTM")])


def _cell_reference(kind: str) -> Callable[..., Any]:
    return lambda m, x, hx=None: _step(kind, m.init, m.state, x, _starting(kind, m.init, hx, x.shape[:-1]))


def _sweep(step: Callable[[Array, States], States], x: Array, live: Array, states: States) -> tuple[Array, States]:
    """One layer in one direction. A sequence keeps its states through the steps at which it is not `live`."""
    outputs = []
    for row, alive in zip(x, live, strict=True):
        states = tuple(np.where(alive, new, old) for new, old in zip(step(row, states), states, strict=True))
        outputs.append(np.where(alive, states[0], 0))
    return np.stack(outputs), states


def _layers_reference(kind: str) -> Callable[..., Any]:
    def reference(m: Any, x: Array, hx: Any = None, lengths: Any = None, **_: Any) -> Any:
        layers, both = m.init.get("num_layers", 1), m.init.get("bidirectional", False)
        time = int(m.init.get("batch_first", False) and x.ndim == 3)
        x = x.swapaxes(0, time)
        live = np.ones(len(x), bool) if lengths is None else (np.arange(len(x))[:, None] < lengths)[..., None]
        starts, finals = zip(*_starting(kind, m.init, hx, (layers * (1 + both), *x.shape[1:-1])), strict=True), []
        for layer in range(layers):
            x, outputs = x * (not (layer and m.training and m.init.get("dropout") == 1)), []
            for suffix, way in zip(_suffixes(layer, both), (1, -1), strict=False):
                weights = {key.removesuffix(suffix): value for key, value in m.state.items() if key.endswith(suffix)}
                output, final = _sweep(partial(_step, kind, m.init, weights), x[::way], live[::way], next(starts))
                outputs.append(output[::way])
                finals.append(final)
            x = np.concatenate(outputs, -1)
        return x.swapaxes(0, time), [np.stack(states) for states in zip(*finals, strict=True)]

    return reference


def _traits(case: Case) -> dict[str, Any]:
    lengths = case.tensors.get("lengths")
    return {"unsorted": lengths is not None and not case.kwargs.get("enforce_sorted") and lengths.numel > 1}


def _sequences(kind: str, case: Case) -> Batch | None:
    if case.tensors["input"].ndim < 3 or isinstance(case.kwargs.get("lengths"), list):
        return None
    dim = 0 if case.init.get("batch_first") else 1
    initial = {name: 1 for name in case.tensors if name.startswith("hx")}
    packed = {"lengths": 0} if "lengths" in case.tensors else {}
    return Batch({"input": dim, **initial, **packed}, (dim, 1, 1)[: 2 + (kind == "LSTM")], optional=not packed)


for _kind in _GATES:
    module(
        f"torch.nn.{_kind}Cell",
        partial(_cell, _kind),
        reference=_cell_reference(_kind),
        accuracy=_RECURRENT,
        dtypes=FLOATS,
        batch=leading("input", "hx", "hx_0", "hx_1", min_rank=2, optional=True),
        cost=1.5,
    )
    module(
        f"torch.nn.{_kind}",
        partial(_layers, _kind),
        reference=_layers_reference(_kind),
        template=_packed_call,
        accuracy=_RECURRENT,
        dtypes=FLOATS,
        batch=partial(_sequences, _kind),
        traits=_traits,
        cost=4,
        random=drops_at_random,
        exempt_when=random_has_no_reference,
    )
