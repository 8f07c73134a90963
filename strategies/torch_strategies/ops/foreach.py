"""The `torch._foreach_*` ops. Each is defined by a loop over an op that has an entry of its own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..accuracy import COPY, EXACT, Accuracy
from ..case import Case, Named, TensorSpec, args
from ..catalog import op, registered
from ..draw import Draw
from ..dtype import PROMOTABLE, Array, DType, bool_, promote
from ..entry import Generator
from ..layout import PLAIN, Shape
from ._elementwise import BASE, EXPONENT, FITTING, NOT_BOOL, TENSOR, Operand, factor, fitting_scalar, scalar_operand
from ._reduction import ORDERS, norm_accuracy

# The forms that an operand beside the first list takes.
TENSORS, SCALAR, SCALARS, ONE_TENSOR = "tensors", "scalar", "scalars", "one tensor"
USUAL_FORMS = (TENSORS, SCALAR, SCALARS)
REFUSALS = {
    "support mutable TensorLists with": "in place, torch asks for lazy conjugation and negation to be resolved first",
    r"derivative for aten::_foreach_addc\w+ is not implemented": "scalars packed in a tensor have no derivative",
    "Expected scalars to be on CPU, got meta": "scalars packed in a tensor are read, which a fake one cannot be",
}


def _dtypes(draw: Draw) -> list[DType]:
    """The dtype of each tensor in a list. Accelerators fuse a list only if all are the same."""
    others = [draw.partner_dtype(0.15) for _ in range(draw.choice((0, 1, 1, 2, 2, 3)))]
    return [draw.dtype] + [other if other.kind == draw.dtype.kind else draw.dtype for other in others]


def _tensor(draw: Draw, shape: Shape, dtype: DType, slot: Operand = TENSOR) -> TensorSpec:
    return draw.tensor(shape, dtype, within=slot.bounds(dtype), typical=slot.typical)


def _tensors(draw: Draw, slot: Operand = TENSOR, low: int = 0) -> list[TensorSpec]:
    def shape() -> Shape:
        # A fused kernel leaves empty tensors out of its launch, and must keep the other lists in step.
        return (0,) if not low and draw.flag(0.12) else draw.shape(low=low)

    return [_tensor(draw, shape(), dtype, slot) for dtype in _dtypes(draw)]


def _operand(draw: Draw, inputs: Sequence[TensorSpec], form: str, slot: Operand = TENSOR, mixed: bool = True) -> Any:
    def dtype_beside(dtype: DType) -> DType:
        partner = draw.partner_dtype(0.15 * mixed)
        return dtype if partner is draw.dtype or promote(partner, dtype) not in draw.dtypes else partner

    if form == TENSORS:
        return [_tensor(draw, draw.broadcastable(x.shape, 0.1), dtype_beside(x.dtype), slot) for x in inputs]
    if form == ONE_TENSOR:
        return _tensor(draw, (), dtype_beside(draw.dtype), slot)
    if form == SCALAR:
        return scalar_operand(draw, dtype_beside(draw.dtype), slot)
    return [scalar_operand(draw, dtype_beside(draw.dtype), slot) for _ in inputs]


def _loop(call: str) -> Callable[[Case], str]:
    """`call` names positional arguments in braces. Lists among them are looped over, and keywords are passed on."""

    def loop(case: Case) -> str:
        lists = [name for name, value in case.args.items() if isinstance(value, list)]
        items = {name: f"{name}_item" if name in lists else f"{{{name}}}" for name in case.args}
        keywords = "".join(f", {name}={{{name}}}" for name in case.kwargs)
        sources = ", ".join(f"{{{name}}}" for name in lists)
        body = call.format(**items, arguments=", ".join(items.values()) + keywords)
        return (
            f"[{body} for {', '.join(map(items.__getitem__, lists))} in {f'zip({sources})' if lists[1:] else sources}]"
        )

    return loop


def _foreach(name: str, generate: Generator, **facts: Any) -> None:
    defaults: dict[str, Any] = {
        "loop": _loop(f"torch.{name}({{arguments}})"),
        "accuracy": lambda case: registered(f"torch.{name}").accuracy_of(case),
        "dtypes": PROMOTABLE,
        "refusals": REFUSALS,
        "exempt": {"vmap": "vmap says that it has no batching rule for an op that returns a list"},
        "cost": 4,
    }
    op(f"torch._foreach_{name}", generate, **defaults | facts)


def _unary(name: str) -> None:
    def generate(draw: Draw) -> Case:
        base = registered(f"torch.{name}")
        return args(inputs=[replace(base.generate(draw).args["input"], dtype=dtype) for dtype in _dtypes(draw)])

    _foreach(name, generate)


for _name in (
    "abs", "acos", "asin", "atan", "ceil", "cos", "cosh", "erf", "erfc", "exp", "expm1", "floor", "frac", "lgamma",
    "log", "log10", "log1p", "log2", "neg", "reciprocal", "round", "rsqrt", "sigmoid", "sign", "sin", "sinh", "sqrt",
    "tan", "tanh", "trunc",
):  # fmt: skip
    _unary(_name)


def _arithmetic(forms: Sequence[str], slot: Operand = TENSOR, *, scaled: bool = False) -> Generator:
    def generate(draw: Draw) -> Case:
        inputs, form = _tensors(draw), draw.choice(forms)
        case = args(inputs=inputs, other=_operand(draw, inputs, form, slot))
        # Beside bool tensors, the results may be of several kinds, which no one alpha suits.
        takes_alpha = scaled and form in (TENSORS, ONE_TENSOR) and draw.dtype is not bool_
        return case.options(alpha=factor(draw, case)) if takes_alpha else case

    return generate


def _bounded(draw: Draw) -> Case:
    # torch says that clamping bool tensors by a bool scalar is not implemented.
    return _arithmetic([TENSORS] if draw.dtype is bool_ else USUAL_FORMS, FITTING)(draw)


def _power(draw: Draw) -> Case:
    if draw.flag(0.2):
        return args(base=scalar_operand(draw, draw.dtype, BASE), exponent=_tensors(draw, EXPONENT))
    inputs = _tensors(draw, BASE)
    return args(inputs=inputs, exponent=_operand(draw, inputs, draw.choice(USUAL_FORMS), EXPONENT))


def _extremum_loop(name: str) -> Callable[[Case], str]:
    """torch.maximum and torch.minimum take no Python scalar."""
    boxed = "torch.as_tensor({other}, dtype=torch.result_type({inputs}, {other}))"
    return _loop(f"torch.{name}({{inputs}}, {{other}} if torch.is_tensor({{other}}) else {boxed})")


_foreach("add", _arithmetic((*USUAL_FORMS, ONE_TENSOR), scaled=True))
_foreach("sub", _arithmetic(USUAL_FORMS, scaled=True), dtypes=NOT_BOOL)
_foreach("mul", _arithmetic((*USUAL_FORMS, ONE_TENSOR)))
_foreach("div", _arithmetic((*USUAL_FORMS, ONE_TENSOR)))
_foreach("pow", _power, dtypes=NOT_BOOL)
_foreach("clamp_min", _bounded)
_foreach("clamp_max", _bounded)
for _name in ("maximum", "minimum"):
    _foreach(_name, _bounded, loop=_extremum_loop(_name), accuracy=EXACT)


def _lerp(draw: Draw) -> Case:
    inputs = _tensors(draw)
    end = _operand(draw, inputs, TENSORS, mixed=False)
    return args(inputs=inputs, end=end, weight=_operand(draw, inputs, draw.choice(USUAL_FORMS), mixed=False))


def _fused(draw: Draw) -> Case:
    inputs = _tensors(draw)
    first, second = (_operand(draw, inputs, TENSORS, mixed=False) for _ in range(2))
    case = args(inputs=inputs, tensor1=first, tensor2=second)
    form = draw.choice([SCALAR, SCALARS, ONE_TENSOR])
    if form == SCALAR:
        return args(**case.args, value=factor(draw, case))
    values = [fitting_scalar(draw, case) for _ in inputs]
    if form == SCALARS:
        return args(**case.args, value=values)
    # An error message asks for the packed scalars in a contiguous CPU tensor.
    return args(**case.args, value=draw.literal(values, layout=PLAIN, constant=True, host=True))


def _fused_loop(name: str) -> Callable[[Case], str]:
    def loop(case: Case) -> str:
        call = f"torch.{name}({{inputs}}, {{tensor1}}, {{tensor2}}" + ", value={value}" * ("value" in case.args) + ")"
        if "value" not in case.tensors:
            return _loop(call)(case)
        return _loop(call)(case.with_argument("value", [])).replace("{value}", "{value}.tolist()")

    return loop


_foreach("lerp", _lerp)
for _name in ("addcmul", "addcdiv"):
    _foreach(_name, _fused, loop=_fused_loop(_name))


def _with_order(orders: Sequence[float]) -> Generator:
    def generate(draw: Draw) -> Case:
        order = draw.choice(orders)
        # The infinite and negative orders have no identity, and refuse an empty tensor.
        case = args(inputs=_tensors(draw, low=int(order < 0 or math.isinf(order))), ord=draw.maybe(order, 0.85))
        return case.options(dtype=draw.maybe(draw.dtype.widest, 0.25))

    return generate


def _sum_of_powers(inputs: Sequence[Array], ord: float = 2, dtype: DType | None = None) -> list[Array]:
    return [(np.abs(x) ** ord).sum() for x in inputs]


def _products(draw: Draw) -> Case:
    sizes = [(draw.size(), draw.size(), draw.size(), dtype) for dtype in _dtypes(draw)]
    return args(
        inputs=[draw.tensor((m, k), dtype) for m, k, _, dtype in sizes],
        mat2=[draw.tensor((k, n), dtype) for _, k, n, dtype in sizes],
    )


def _norm_accuracy(case: Case) -> Accuracy:
    return norm_accuracy(case.args.get("ord", 2))


_foreach("norm", _with_order(ORDERS), loop=_loop("torch.linalg.vector_norm({arguments})"), accuracy=_norm_accuracy)
_foreach(
    "powsum",
    _with_order([order for order in ORDERS if 0 < order < math.inf]),
    loop=_loop("torch.linalg._powsum({arguments})"),
    reference=_sum_of_powers,
    accuracy=_norm_accuracy,
)
_foreach("max", lambda draw: args(inputs=_tensors(draw, low=1)), accuracy=EXACT)
_foreach("mm", _products)


def _writable(draw: Draw) -> list[TensorSpec]:
    return [replace(x, layout=x.layout._replace(expanded=None, conj=False, neg=False)) for x in _tensors(draw)]


def _copies(draw: Draw) -> Case:
    inputs = _writable(draw)
    # A float that is out of an integer type's range converts to no defined value, so the kind is never lowered.
    sources = [
        source if source.dtype.kind <= x.dtype.kind else _tensor(draw, source.shape, x.dtype)
        for x, source in zip(inputs, _operand(draw, inputs, TENSORS), strict=True)
    ]
    return args(inputs=inputs, src=sources).options(non_blocking=draw.option(False))


def _overwritten(case: Case) -> list[str]:
    return [name for name in case.tensors if name.startswith("inputs")]


_foreach(
    "clone",
    lambda draw: args(inputs=_tensors(draw)),
    options={"memory_format": [Named("torch.preserve_format"), Named("torch.contiguous_format")]},
    accuracy=COPY,
)
_foreach("copy_", _copies, loop=_loop("torch.Tensor.copy_({arguments})"), accuracy=COPY, mutates=_overwritten)
_foreach(
    "zero_",
    lambda draw: args(inputs=_writable(draw)),
    loop=_loop("{inputs}.zero_()"),
    accuracy=COPY,
    mutates=_overwritten,
)
