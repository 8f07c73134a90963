"""What modules share. A module is an op whose case also has constructor arguments, parameters and a mode."""

from dataclasses import replace
from typing import Any

from ..case import Case, without_omitted
from ..catalog import op
from ..draw import Draw
from ..entry import Generator, Op


def built(draw: Draw, call: Case, init: dict[str, Any], state: dict[str, Any] | None = None) -> Case:
    """A module's case from its forward call. `state` has the keys of its `state_dict`; `OMIT` values are dropped."""
    return replace(call, init=without_omitted(init), state=without_omitted(state or {}), training=draw.flag())


def module(name: str, inputs: Generator, **facts: Any) -> Op:
    """Register a module. Its reference takes `ModuleValues` (init, state, training) before the forward arguments."""
    return op(name, inputs, kind="module", **facts)
