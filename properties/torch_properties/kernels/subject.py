"""A user's callable and its reference as a catalog entry."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from torch_strategies.accuracy import NORMWISE
from torch_strategies.build import to_array
from torch_strategies.case import Case, TensorSpec
from torch_strategies.draw import Draw
from torch_strategies.dtype import DTYPES, FLOAT, dtype_named
from torch_strategies.entry import Generator, Op

from .callee import Callee, is_function_class
from .inputs import Inputs
from .local import LocalOp

MOST_PARAMETERS = 1 << 22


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


def _tensors(result: Any, like: torch.Tensor) -> Any:
    """A NumPy reference's result. NumPy's own choice of a float dtype says nothing about the kernel's."""
    if type(result) in (tuple, list):
        return [_tensors(part, like) for part in result]
    if not isinstance(result, np.ndarray | np.generic):
        return result
    tensor = torch.tensor(np.array(result, order="C"))
    return tensor.to(like.dtype) if tensor.is_floating_point() else tensor


def _as_reference(reference: Any, module: torch.nn.Module | None) -> Callable[..., Any]:
    """`reference`, taking the state of `module` first if there is one, and giving tensors."""

    def alone(*args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values(), torch.ones(()))
        like = next(x for x in given if torch.is_tensor(x) and x.is_floating_point())
        if isinstance(reference, torch.nn.Module):
            state = {
                key: x.to(like.device, like.dtype if x.is_floating_point() else None, copy=True)
                for key, x in _state_of(reference).items()
            }
            return torch.func.functional_call(reference, state, args, kwargs)
        return _tensors((reference.apply if is_function_class(reference) else reference)(*args, **kwargs), like)

    def beside(state: Mapping[str, torch.Tensor], *args: Any, **kwargs: Any) -> Any:
        assert module is not None
        return torch.func.functional_call(
            _Beside(module, alone), {f"module.{k}": v for k, v in state.items()}, args, kwargs
        )

    return alone if module is None or not _state_of(module) else beside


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


def _state_source(module: torch.nn.Module) -> str:
    # Buffers are copied, because a module in training may update them.
    copied = "{{key: v if v.requires_grad else v.clone() for key, v in {state}.items()}}"
    return copied if any(True for _ in module.buffers()) else "{state}"


def _module_template(name: str, module: torch.nn.Module) -> str:
    return f"(lambda *a, **k: torch.func.functional_call({name}, {_state_source(module)}, a, k))({{arguments}})"


def entry_for(callee: Callee, inputs: Inputs, reference: Any, mutates: list[str]) -> Op:
    name, fn = callee.name, callee.fn
    generate: Generator = inputs
    module = fn if isinstance(fn, torch.nn.Module) else None
    objects = {name: fn} | ({} if reference is None else {"reference": _as_reference(reference, module)})
    template, twin_template = f"{name}.apply({{arguments}})" * is_function_class(fn), "reference({arguments})"
    if module is not None and _state_of(module):
        shapes = [
            {key: x.shape for key, x in _state_of(each).items()} if isinstance(each, torch.nn.Module) else None
            for each in (module, reference)
        ]
        shares_state = shapes[0] == shapes[1]
        generate = _with_state(generate, module, free=reference is None or shares_state)
        template, twin_template = _module_template(name, module), f"reference({_state_source(module)}, {{arguments}})"
        if shares_state:
            objects["reference"], twin_template = reference, _module_template("reference", reference)
    # Without a reference nothing says how much rounding is the kernel's own choice: every step may round, also one
    # such as 1 + erf(x). With one, -inf is something that the kernel must handle as its reference does.
    accuracy = NORMWISE.but(stepwise=True, floor=1.0)
    if reference is not None:
        accuracy = NORMWISE.but(input_scale=True, input_cap=1.0, masks=tuple(inputs.names.values()))
    return LocalOp(
        name,
        generate,
        accuracy=accuracy,
        template=template,
        objects=objects,
        twin=None if reference is None else Op("reference", generate, template=twin_template),
        batch=inputs.batch,
        mutates=mutates,
        aliasing=True,
        exempt_when=lambda law, case: None if inputs.admits(case) else "the signature rules it out",
    )


def reference_of(op: Op) -> Op | None:
    """The entry that has the reference in the function's place."""
    return op.twin and replace(op, name=op.twin.name, template=op.twin.template, twin=None)


def with_reference_in_place(op: Op, returned: Sequence[str | None]) -> Op:
    """Let an out-of-place reference stand for a function that changes its arguments.

    `returned` has, for each part of the function's result, the argument that it is. The reference gives those parts,
    and then the other changed arguments.
    """
    assert op.twin is not None and not callable(op.mutates)
    order = [*returned, *(name for name in op.mutates if name not in returned)]
    values = [f"r[{place}]" for place in range(len(order))] if len(order) > 1 else ["r"]
    parts = ", ".join(f"{{{name}}}.copy_({v})" if name else v for name, v in zip(order, values, strict=True))
    names, clones = (", ".join(f"{{{name}}}{suffix}" for name in op.mutates) for suffix in ("", ".clone()"))
    template = f"(lambda r: [{parts}][:{len(returned)}])((lambda {names}: {op.twin.template})({clones}))"
    return replace(op, twin=replace(op.twin, template=template))


def with_own_seed(op: Op) -> Op:
    """The laws seed every step alike, which would hide a backward that draws its mask anew."""
    call = op.template or f"{op.name}({{arguments}})"
    return replace(op, template=f"(torch.manual_seed(torch.initial_seed() + 1), {call})[1]")
