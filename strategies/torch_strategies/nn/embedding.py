"""Embedding tables."""

from collections.abc import Callable
from typing import Any

from ..case import Case, args
from ..draw import Draw
from ..dtype import FLOATS
from ..entry import Generator
from ..ops._embedding import BAGS, LOOKUP, bag_inputs, bags, lookup, lookup_inputs
from ..source import literal
from ._module import built, module

_SIZES = ("num_embeddings", "embedding_dim")


def _as_module(function_inputs: Generator) -> Generator:
    def generate(draw: Draw) -> Case:
        case = function_inputs(draw)
        tensors = case.tensors.copy()
        weight = tensors.pop("weight")
        call = args(input=tensors.pop("input")).options(**tensors)
        options = {name: value for name, value in case.kwargs.items() if name not in tensors}
        init = dict(zip(_SIZES, weight.shape, strict=True)) | options
        return built(draw, call, init, {"weight": weight})

    return generate


def _reference(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda m, indices, **tensors: function(indices, m.state["weight"], **tensors, **m.init)


def _functional(function: str) -> Callable[[Case], str]:
    def source(case: Case) -> str:
        given = [(name, value) for name, value in (case.kwargs | case.init).items() if name not in _SIZES]
        options = "".join(f", {name}={literal(value, name)}" for name, value in given)
        return f"torch.nn.functional.{function}(input, weight.clone(){options})"

    return source


for _name, _function, _inputs, _definition, _facts in (
    ("Embedding", "embedding", lookup_inputs, lookup, LOOKUP),
    ("EmbeddingBag", "embedding_bag", bag_inputs, bags, BAGS),
):
    module(
        f"torch.nn.{_name}",
        _as_module(_inputs),
        reference=_reference(_definition),
        functional=_functional(_function),
        # A complex parameter is refused, because the function has no derivative for it.
        dtypes=FLOATS,
        **_facts,
    )
