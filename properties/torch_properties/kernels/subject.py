"""A user's callable and its reference as a catalog entry."""

import functools
import inspect
import itertools
import keyword
import re
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from torch_strategies.accuracy import NORMWISE
from torch_strategies.build import to_array
from torch_strategies.case import Case, TensorSpec
from torch_strategies.draw import Draw
from torch_strategies.dtype import DTYPES, FLOAT, dtype_named
from torch_strategies.entry import Generator, Op
from torch_strategies.torch_private import library_schema

MOST_PARAMETERS = 1 << 22
# The variables of the laws' own source.
RESERVED = frozenset(
    """accepted actual ad alone at backend cmath compiled correct count derivative dual expected expected_grads f fake first
    forward got grad grad_output grads graphs loop lower math meta mode module numeric one own passed pieces r real reference
    refused result reverse sample second serial slope t tangents torch unwrap whole wide""".split()  # noqa: SIM905
)
_entries: "weakref.WeakValueDictionary[int, Op]" = weakref.WeakValueDictionary()


def _local(key: int) -> Op:
    return _entries[key]


@dataclass(frozen=True, eq=False)
class LocalOp(Op):
    """An entry that a forked worker has already, if it was made before the fork. It travels as its address."""

    def __post_init__(self) -> None:
        _entries[id(self)] = self

    def __reduce__(self) -> Any:
        return _local, (id(self),)


def safe_name(name: str, taken: Any = ()) -> str:
    name = re.sub(r"\W|^(?=\d)", "_", name)
    while name in RESERVED or name in taken or keyword.iskeyword(name):
        name += "_"
    return name


def _is_function_class(fn: Any) -> bool:
    return isinstance(fn, type) and issubclass(fn, torch.autograd.Function)


def argument_names(fn: Any) -> list[str]:
    """The names of the positional arguments of `fn`, as far as it tells them."""
    if schema := library_schema(fn):
        return [argument.name for argument in schema.arguments]
    owner = getattr(fn, "__self__", fn)
    target = owner.forward if _is_function_class(owner) else fn.forward if isinstance(fn, torch.nn.Module) else fn
    try:
        parameters = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    has_context = _is_function_class(owner) and owner.setup_context is torch.autograd.Function.setup_context
    return names[has_context:]


def display_name(fn: Any) -> str:
    if schema := library_schema(fn):
        return str(schema.name).rpartition(":")[2]
    owner = getattr(fn, "__self__", fn)
    named = owner if _is_function_class(owner) else fn.func if isinstance(fn, functools.partial) else fn
    name = getattr(named, "__name__", type(named).__name__.lower())
    return "fn" if name == "<lambda>" else str(name)


def _state_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    state = dict(itertools.chain(module.named_parameters(), module.named_buffers()))
    if (count := sum(tensor.numel() for tensor in state.values())) > MOST_PARAMETERS:
        raise ValueError(
            f"the module has {count:,} parameters, and check takes at most {MOST_PARAMETERS:,}; build a smaller one"
        )
    return {key: tensor for key, tensor in state.items() if str(tensor.dtype).removeprefix("torch.") in DTYPES}


class _Beside(torch.nn.Module):
    """Lets a plain function read the parameters that the module under test has for this call."""

    def __init__(self, module: torch.nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.module, self.function = module, function

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def _as_reference(reference: Any, module: torch.nn.Module | None, shares_state: bool) -> Callable[..., Any]:
    """`reference`, taking the state of `module` first if there is one, and giving tensors."""

    def alone(*args: Any, **kwargs: Any) -> Any:
        if isinstance(reference, torch.nn.Module):
            like = next(x for x in (*args, torch.ones(())) if torch.is_tensor(x) and x.is_floating_point())
            state = {key: x.to(like) if x.is_floating_point() else x for key, x in _state_of(reference).items()}
            return torch.func.functional_call(reference, state, args, kwargs)
        result = (reference.apply if _is_function_class(reference) else reference)(*args, **kwargs)
        return torch.as_tensor(result) if isinstance(result, np.ndarray | np.generic) else result

    def beside(state: Mapping[str, torch.Tensor], *args: Any, **kwargs: Any) -> Any:
        assert module is not None
        if shares_state:
            return torch.func.functional_call(reference, dict(state), args, kwargs)
        return torch.func.functional_call(
            _Beside(module, alone), {f"module.{k}": v for k, v in state.items()}, args, kwargs
        )

    return alone if module is None else beside


def _with_state(generate: Generator, module: torch.nn.Module, free: bool) -> Generator:
    """Add the module's state at the case's dtype. `free` parameters are moved off their values, which are often all 1 or 0."""
    state = {key: (to_array(x).copy(), dtype_named(x.dtype), x.requires_grad) for key, x in _state_of(module).items()}

    def generate_with_state(draw: Draw) -> Case:
        case = generate(draw)
        for key, (values, dtype, learnt) in state.items():
            dtype = draw.dtype if dtype.kind == FLOAT == draw.dtype.kind else dtype
            if learnt and free:
                values = values + 0.3 * (np.abs(values).mean() or 1) * draw.normal(values.shape, dtype)
            case.state[key] = TensorSpec(
                values.shape,
                dtype,
                dtype.round(values),
                fixed=True,
                constant=not (learnt and (free or dtype is dtype.widest)),
            )
        return case

    return generate_with_state


def entry_for(fn: Any, name: str, generate: Generator, reference: Any, mutates: list[str]) -> Op:
    module = fn if isinstance(fn, torch.nn.Module) else None
    objects = {name: fn.apply if _is_function_class(fn) else fn}
    template = twin_template = ""
    shares_state = False
    if module is not None:
        shares_state = (
            isinstance(reference, torch.nn.Module) and _state_of(reference).keys() == _state_of(module).keys()
        )
        generate = _with_state(generate, module, free=reference is None or shares_state)
        # Buffers are copied, because a module in training may update them.
        copied = "{{key: v if v.requires_grad else v.clone() for key, v in {state}.items()}}"
        template = f"(lambda *a, **k: torch.func.functional_call({name}, {copied}, a, k))({{arguments}})"
        twin_template = f"reference({copied}, {{arguments}})"
    twin = None
    if reference is not None:
        objects["reference"] = _as_reference(reference, module, shares_state)
        twin = Op("reference", generate, template=twin_template)
    # Without a reference nothing says how much rounding is the kernel's own choice, so every step may round.
    accuracy = NORMWISE.but(input_scale=True, input_cap=1.0, stepwise=reference is None)
    return LocalOp(
        name, generate, accuracy=accuracy, template=template, objects=objects, twin=twin, mutates=mutates, aliasing=True
    )


def with_masks(op: Op, names: tuple[str, ...]) -> Op:
    """-inf in these arguments is something that the kernel must handle as its reference does."""
    assert not callable(op.accuracy)
    return replace(op, accuracy=op.accuracy.but(masks=names))
