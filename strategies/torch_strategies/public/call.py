"""Valid calls of the catalog's ops and modules, and arguments from a signature."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from ..build import build
from ..capability import capabilities
from ..case import Case, variable
from ..catalog import find
from ..dtype import FLOATS, DType
from ..entry import Op
from ..signature import Signature, SignatureError
from ..source import call_source, literal, module_source, tensor_source
from ._common import DTypes, drawing, dtype_strategy, from_generator, known_dtype, require, torch_dtype

_FLOATS = tuple(map(torch_dtype, FLOATS))


def _variables(case: Case, device: str) -> dict[str, Any]:
    made: dict[str, Any] = {"torch": torch, "math": math}
    for name, spec in case.tensors.items():
        made[name] = made[spec.layout.shares].detach() if spec.layout.shares else build(spec, device)
    return made


@dataclass(repr=False)
class Call:
    """A call with real tensors. `call()` makes it, and its repr is source that makes it again, bit for bit.

    `args` and `kwargs` are its arguments. For a module, `module` holds the drawn parameters and is in the drawn mode.
    """

    op: Op
    case: Case
    device: str
    args: tuple[Any, ...] = field(init=False)
    kwargs: dict[str, Any] = field(init=False)
    module: Any = field(init=False, default=None)

    def __post_init__(self) -> None:
        case, self._variables = self.case, _variables(self.case, self.device)
        self.args = tuple(self._value(literal(value, name, device=self.device)) for name, value in case.args.items())
        self.kwargs = {
            name: self._value(literal(value, name, device=self.device)) for name, value in case.kwargs.items()
        }
        if self.op.kind == "module":
            with torch.random.fork_rng(devices=[]):
                self.module = self._variables["module"] = self._value(self._module_source())
            self.module.requires_grad_(False).load_state_dict(
                {key: self._variables[variable(key)] for key in case.state}, strict=False, assign=True
            )
            for parameter in self.module.parameters():
                parameter.requires_grad_(parameter.is_floating_point() or parameter.is_complex())

    def _module_source(self) -> str:
        return f"{module_source(self.op, self.case)}.train({self.case.training})"

    def _value(self, source: str) -> Any:
        return eval(source, self._variables)

    def __call__(self) -> Any:
        return self._value(call_source(self.op, replace(self.case, state={}), device=self.device))

    def __repr__(self) -> str:
        lines = [
            f"{n} = {f'{s.layout.shares}.detach()' if s.layout.shares else tensor_source(s, self.device)}"
            for n, s in self.case.tensors.items()
        ]
        lines += [f"module = {self._module_source()}"] * (self.op.kind == "module")
        return "\n".join([*lines, call_source(self.op, self.case, device=self.device)])


def _entry(name: str, kind: str) -> Op:
    require(isinstance(name, str), f"name={name!r} must be a string, such as 'torch.add'")
    try:
        found = [op for op in find(name) if op.kind == kind]
    except LookupError as error:
        raise InvalidArgument(f"name: {error}") from None
    require(found, f"name={name!r} is no {kind}; use {'modules' if kind == 'op' else 'calls'}()")
    require(len(found) == 1, f"name={name!r} could be any of {', '.join(op.name for op in found[:5])}")
    return found[0]


def _calls(op: Op, dtype: DTypes | None, device: str | torch.device) -> st.SearchStrategy[Call]:
    supported = capabilities(op).dtypes
    chosen = dtype_strategy(list(map(torch_dtype, supported)) if dtype is None else dtype)

    def takes(kind: DType) -> DType:
        require(
            kind in supported, f"dtype={kind} is not one that {op.name} takes: {', '.join(d.name for d in supported)}"
        )
        return kind

    listed = (
        []
        if dtype is None or isinstance(dtype, st.SearchStrategy)
        else dtype
        if isinstance(dtype, list | tuple)
        else [dtype]
    )
    partners = [takes(known_dtype("dtype", each)) for each in listed]

    def generate(draw: st.DrawFn) -> Call:
        kind = takes(draw(chosen))
        return Call(
            op, op.draw(drawing(draw, kind, dtypes=supported if dtype is None else partners or [kind])), str(device)
        )

    return from_generator(generate)


def calls(name: str, *, dtype: DTypes | None = None, device: str | torch.device = "cpu") -> st.SearchStrategy[Call]:
    """Valid calls of a catalog op, over all its documented arguments and by default every dtype that it takes.

    They shrink towards small contiguous tensors and default options. Some reach real bugs of torch, crashes included.
    """
    return _calls(_entry(name, "op"), dtype, device)


def modules(name: str, *, dtype: DTypes = torch.float32, device: str | torch.device = "cpu") -> st.SearchStrategy[Call]:
    """A `torch.nn` module with drawn constructor arguments, parameters and mode, together with an input that fits it."""
    return _calls(_entry(name, "module"), dtype, device)


def sequentials(*, dtype: DTypes = torch.float32, device: str | torch.device = "cpu") -> st.SearchStrategy[Call]:
    """Small `torch.nn.Sequential` stacks whose layers fit each other, with an input. They shrink towards fewer layers."""
    return modules("torch.nn.Sequential", dtype=dtype, device=device)


def signatures(
    signature: str, *, dtype: DTypes = _FLOATS, device: str | torch.device = "cpu"
) -> st.SearchStrategy[tuple[Any, ...]]:
    """Arguments that fit `signature`, such as "(*b, d), (d)". They shrink as tensors do."""
    require(isinstance(signature, str), f"signature={signature!r} must be a string")
    try:
        op = Op("signature", Signature(signature))
    except SignatureError as error:
        raise InvalidArgument(str(error)) from None
    chosen = dtype_strategy(dtype)
    return from_generator(lambda draw: Call(op, op.draw(drawing(draw, draw(chosen))), str(device)).args)
