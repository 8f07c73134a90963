"""Modules that wrap a function take their inputs, reference and facts from its entry."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..case import Built, Case, TensorSpec
from ..catalog import registered
from ..draw import Draw
from ..entry import Generator, Op
from ..source import call_source
from ._module import built, module

_INHERITED = ("dtypes", "elementwise", "operands", "int_to_float", "result", "aliasing", "refusals", "exempt", "cost")


def wrapping(
    name: str,
    function: str,
    forward: Sequence[str] = ("input",),
    *,
    inputs: Generator | None = None,
    without: Sequence[str] = (),
    own: Mapping[str, Callable[[Draw, Case], Any]] = {},
    given: Sequence[str] = (),
    converts: Mapping[str, Callable[[Any], Any]] = {},
    mode: str = "",
    **facts: Any,
) -> Op:
    """Register `torch.nn.<name>`, whose `forward` passes these arguments on to `torch.nn.functional.<function>`.

    The function's other tensors become parameters and buffers, and its other arguments go to the constructor.

    inputs, without: another generator, or the arguments to drop, where the module takes less than the function.
    own: constructor arguments that the function lacks, each drawn to fit the function's call.
    given: the buffers that the constructor takes as tensors.
    converts: how a constructor argument becomes the function's.
    mode: the argument that follows `training`.
    """
    entry = registered(f"torch.nn.functional.{function}")

    def generate(draw: Draw) -> Case:
        call = (inputs or entry.generate)(draw)
        rest = {key: value for key, value in call.arguments.items() if key not in (*forward, *without)}
        training = rest.pop(mode, False)
        state = {key: value for key, value in rest.items() if isinstance(value, TensorSpec)}
        init = {key: value for key, value in rest.items() if key not in state}
        init |= {key: Built("torch.ones", (state[key].shape,)) for key in given if key in state}
        init |= {key: choose(draw, call) for key, choose in own.items()}
        case = built(draw, Case(args={key: call.arguments[key] for key in forward}), init, state)
        return replace(case, training=training) if mode else case

    def keywords(source: Any) -> dict[str, Any]:
        """The function's keyword arguments, from a case or from the values that a reference is given."""
        init = {key: converts[key](v) if key in converts else v for key, v in source.init.items() if key not in own}
        return {**init, **source.state, **({mode: source.training} if mode else {})}

    def per_call(fact: Any) -> Any:
        def of_module(*leading_and_case: Any) -> Any:
            *leading, case = leading_and_case
            return fact(*leading, Case(args=case.args, kwargs=keywords(case), setup=case.setup))

        return of_module if callable(fact) else fact

    inherited = {field: getattr(entry, field) for field in _INHERITED}
    inherited |= {
        field: per_call(getattr(entry, field)) for field in ("accuracy", "batch", "random", "exempt_when", "traits")
    }
    inherited["functional"] = per_call(lambda call: call_source(entry, call))
    if reference := entry.reference:
        inherited["reference"] = lambda values, *arguments: reference(*arguments, **keywords(values))
    return module(f"torch.nn.{name}", generate, **inherited | facts)
