"""Modules that wrap a function take their inputs, reference and facts from its entry."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..case import Case, TensorSpec
from ..catalog import _entries
from ..draw import Draw
from ..entry import Generator, Op
from ._module import built, module

_INHERITED = ("dtypes", "elementwise", "operands", "int_to_float", "result", "aliasing", "refusals", "exempt", "cost")


def wrapping(
    name: str,
    function: str,
    forward: Sequence[str] = ("input",),
    *,
    inputs: Generator | None = None,
    init: Callable[[Draw, Case], Mapping[str, Any]] = lambda draw, call: {},
    mode: str = "",
    **facts: Any,
) -> Op:
    """Register `torch.nn.<name>`, whose `forward` passes these arguments on to `torch.nn.functional.<function>`.

    The function's other tensors become parameters and buffers, and the rest goes to the constructor. `init` adds
    constructor arguments for a call, or removes them with `OMIT`. `mode` is the argument that follows `training`.
    `inputs` replaces the function's generator where the module takes less.
    """
    entry = _entries[f"torch.nn.functional.{function}"]

    def generate(draw: Draw) -> Case:
        call = (inputs or entry.generate)(draw)
        rest = {key: value for key, value in call.arguments.items() if key not in forward and value is not None}
        training = rest.pop(mode, False)
        state = {key: value for key, value in rest.items() if isinstance(value, TensorSpec)}
        plain = {key: value for key, value in rest.items() if key not in state}
        case = built(
            draw, Case(args={key: call.arguments[key] for key in forward}), plain | {**init(draw, call)}, state
        )
        return replace(case, training=training) if mode else case

    def as_call(case: Case) -> Case:
        return Case(args=case.args, kwargs=case.init | case.state | ({mode: case.training} if mode else {}))

    def per_call(fact: Any) -> Any:
        return (lambda case: fact(as_call(case))) if callable(fact) else fact

    inherited = {field: getattr(entry, field) for field in _INHERITED}
    inherited |= {field: per_call(getattr(entry, field)) for field in ("accuracy", "batch", "random")}
    if entry.exempt_when:
        inherited["exempt_when"] = lambda law, case: entry.exempt_when(law, as_call(case))
    if entry.reference:
        inherited["reference"] = _module_reference(entry.reference, mode)
    return module(f"torch.nn.{name}", generate, **inherited | facts)


def _module_reference(reference: Callable[..., Any], mode: str) -> Callable[..., Any]:
    parameters = inspect.signature(reference).parameters if inspect.isfunction(reference) else {}
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())

    def of_module(module: Any, *arguments: Any) -> Any:
        given = module.init | module.state | ({mode: module.training} if mode else {})
        return reference(*arguments, **{key: value for key, value in given.items() if takes_all or key in parameters})

    return of_module
