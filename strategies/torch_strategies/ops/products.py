"""Products of vectors, matrices and tensors."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, Accuracy
from ..case import OMIT, Case, TensorSpec, args
from ..catalog import op
from ..draw import Draw
from ..dtype import Array, float16
from ..entry import Batch, Generator, leading
from ..signature import Signature
from ..value import Recipe
from ._matrices import stacked

ONE_PRODUCT = Accuracy(degree=2)
# For formulas and compositions of other ops, in which each product rounds, and may overflow.
COMPOSED = ACCUMULATING.but(stepwise=True)


def _chained(case: Case) -> Accuracy:
    """A product of any number of operands, taken two at a time."""
    return COMPOSED.but(degree=max(len(case.tensors), 2))


def _multiplied_then_summed(case: Case) -> Accuracy:
    """A dot product may be composed of mul and sum, and in float16 a product then overflows long before float32 does."""
    return COMPOSED if case.dtype is float16 else ACCUMULATING


def _in_any_order(product: Any, operands: Sequence[Array]) -> Any:
    """Whether a NaN or an infinity meets the zero of an empty sum depends on the order of the products."""
    open_ = any(not x.size for x in operands) and not all(np.isfinite(x).all() for x in operands)
    return np.ma.masked_array(product, open_)


def _chain_product(*matrices: Array) -> Any:
    return _in_any_order(reduce(np.matmul, matrices), matrices)


def _matmul(draw: Draw) -> Case:
    inner, columns, rows = draw.size(), draw.size(), draw.size()
    batch = draw.shape(0, 3) if draw.flag(0.7) else ()
    left, right = (
        (inner,) if draw.flag(0.2) else (*draw.broadcastable(batch, 0.5), *core)
        for core in ((rows, inner), (inner, columns))
    )
    return args(input=draw.tensor(left), other=draw.tensor(right))


def _reflected_matmul(draw: Draw) -> Case:
    left, right = _matmul(draw).args.values()
    return args(input=right, other=left)


op("torch.mm", "(m, k), mat2: (k, n)", reference=np.matmul, operator="{} @ {}", batch=leading("input"))
op("torch.bmm", "(b, m, k), mat2: (b, k, n)", reference=np.matmul, operator="{} @ {}", batch=leading("input", "mat2"))
op("torch.mv", "(m, k), vec: (k)", reference=np.matmul, operator="{} @ {}", batch=leading("input"))
op("torch.dot", "(k), (k)", reference=np.matmul, operator="{} @ {}")
op("torch.vdot", "(k), (k)", reference=lambda a, b: a.conj() @ b)
op("torch.matmul", _matmul, reference=np.matmul, operator="{} @ {}", aliases=["torch.linalg.matmul"], batch=stacked())
op("torch.Tensor.__rmatmul__", _reflected_matmul, reference=lambda a, b: b @ a, batch=stacked())


def _added_to(factors: str, result: Callable[..., tuple[int, ...]]) -> Generator:
    """`input` and two factors. `result` gives the product's shape from theirs."""
    draw_factors = Signature(factors)

    def generate(draw: Draw) -> Case:
        tensors = draw_factors(draw).tensors
        shape = draw.broadcastable(result(*(spec.shape for spec in tensors.values())))
        beta, alpha = (draw.maybe(0 if draw.flag(zero) else draw.scalar(calm=True)) for zero in (0.3, 0.05))
        x = draw.tensor(shape)
        if beta == 0 and x.dtype.inexact and not draw.calm:
            # Only NaN and inf tell an ignored input from one that is multiplied by 0.
            x = TensorSpec(x.shape, x.dtype, Recipe("nonfinite", draw.seed()), x.layout)
        return args(input=x, **tensors).options(beta=beta, alpha=alpha)

    return generate


def _scaled_sum(product: Callable[[Array, Array], Array]) -> Callable[..., Any]:
    def reference(x: Array, a: Array, b: Array, beta: Any = True, alpha: Any = True) -> Any:
        ab = product(a, b)
        # With beta 0 the input is documented to be ignored. BLAS does so for the factors if alpha is 0.
        total = alpha * ab + beta * x if beta else alpha * ab
        return total if alpha else np.ma.masked_where(~np.isfinite(ab), total)

    return reference


def _rows_with_input(rank: int, *factors: str) -> Callable[[Case], Batch | None]:
    def batch(case: Case) -> Batch | None:
        added = case.tensors["input"]
        broadcasts = added.ndim < rank or added.shape[0] == 1
        return Batch(dict.fromkeys(factors if broadcasts else (*factors, "input"), 0))

    return batch


for name, factors, shape, product, samples in (
    ("addmm", "mat1: (m, k), mat2: (k, n)", lambda a, b: (a[0], b[1]), np.matmul, _rows_with_input(2, "mat1")),
    ("addmv", "mat: (m, k), vec: (k)", lambda a, b: a[:1], np.matmul, _rows_with_input(1, "mat")),
    ("addr", "vec1: (m), vec2: (n)", lambda a, b: a + b, np.outer, _rows_with_input(2, "vec1")),
):
    op(f"torch.{name}", _added_to(factors, shape), reference=_scaled_sum(product), batch=samples)

_BATCHES = "batch1: (b, m, k), batch2: (b, k, n)"
op(
    "torch.baddbmm",
    _added_to(_BATCHES, lambda a, b: (*a[:2], b[2])),
    reference=_scaled_sum(np.matmul),
    batch=_rows_with_input(3, "batch1", "batch2"),
)
op(
    "torch.addbmm",
    _added_to(_BATCHES, lambda a, b: (a[1], b[2])),
    reference=_scaled_sum(lambda a, b: (a @ b).sum(0, a.dtype)),
    accuracy=ACCUMULATING.but(terms=lambda case: math.prod(case.tensors["batch1"].shape[::2])),
)


def _outer(draw: Draw) -> Case:
    return args(input=draw.tensor([draw.size()]), vec2=draw.tensor([draw.size()], draw.partner_dtype()))


def _kron(draw: Draw) -> Case:
    return args(input=draw.tensor(draw.shape(0, 4)), other=draw.tensor(draw.shape(0, 4), draw.partner_dtype()))


def _unsqueezed(law: str, case: Case) -> str | None:
    a, b = case.tensors.values()
    differs = law == "reference" and a.dtype is not b.dtype and bool(a.ndim) != bool(b.ndim)
    return "a 0-d operand is documented to be unsqueezed first, so it does not promote as a number" if differs else None


def _inner(draw: Draw) -> Case:
    length = draw.size()
    left, right = (() if draw.flag(0.1) else (*draw.shape(1, 3)[1:], length) for _ in range(2))
    return args(input=draw.tensor(left), other=draw.tensor(right))


def _vecdot(draw: Draw) -> Case:
    shape = draw.shape(1, 4)
    x, y = (draw.tensor(s) for s in draw.subset([shape, draw.broadcastable(shape)], min_size=2))
    return args(x=x, y=y).options(dim=draw.maybe(draw.dim(len(shape))))


op(
    "torch.outer",
    _outer,
    reference=np.outer,
    aliases=["torch.ger"],
    accuracy=ONE_PRODUCT,
    operands=("input", "vec2"),
    batch=leading("input"),
)
op("torch.kron", _kron, reference=np.kron, accuracy=ONE_PRODUCT, operands=("input", "other"), exempt_when=_unsqueezed)
op("torch.inner", _inner, reference=np.inner, accuracy=_multiplied_then_summed)
op(
    "torch.linalg.vecdot",
    _vecdot,
    reference=lambda x, y, dim=-1: (x.conj() * y).sum(dim),
    accuracy=_multiplied_then_summed,
)
op(
    "torch.trace",
    "(m, n)",
    reference=np.trace,
    accuracy=ACCUMULATING.but(degree=1),
    traits=lambda case: {"extra_rows": np.subtract(*case.tensors["input"].shape)},
)


def _cross(draw: Draw) -> Case:
    shape = list(draw.shape(1, 4)[1:])
    place = draw.integer(0, len(shape)) if draw.flag() else len(shape)
    left, right = ([1 if draw.flag(0.12) else size for size in shape] for _ in range(2))
    a, b = (draw.tensor([*sizes[:place], 3, *sizes[place:]]) for sizes in (left, right))
    return args(input=a, other=b).options(dim=place - a.ndim * draw.flag())


def _cross_omitting(default: Callable[[TensorSpec], int]) -> Generator:
    def generate(draw: Draw) -> Case:
        case = _cross(draw)
        first = case.tensors["input"]
        return args(**case.args) if case.kwargs["dim"] % first.ndim == default(first) and draw.flag() else case

    return generate


op(
    "torch.linalg.cross",
    _cross_omitting(lambda x: x.ndim - 1),
    reference=lambda a, b, dim=-1: np.cross(a, b, axis=dim),
    accuracy=COMPOSED,
)
op(
    "torch.cross",
    _cross_omitting(lambda x: x.shape.index(3)),
    reference=lambda a, b, dim=None: np.cross(a, b, axis=a.shape.index(3) if dim is None else dim),
    accuracy=COMPOSED,
)


def _tensordot(draw: Draw) -> Case:
    shared = draw.shape(0, 3)
    count, left, right = len(shared), draw.shape(0, 2) + shared, shared + draw.shape(0, 2)
    if not draw.flag(0.6):
        return args(a=draw.tensor(left), b=draw.tensor(right)).options(dims=OMIT if count == 2 else count)
    orders = [draw.subset(range(len(shape)), min_size=len(shape)) for shape in (left, right)]
    a, b = (draw.tensor([shape[d] for d in order]) for shape, order in zip((left, right), orders, strict=True))
    dims = tuple(
        [order.index(first + d) - len(order) * draw.flag(0.3) for d in range(count)]
        for order, first in zip(orders, (len(left) - count, 0), strict=True)
    )
    return args(a=a, b=b).options(dims=dims)


def _chain(draw: Draw, *, vector_ends: bool) -> list[TensorSpec]:
    sizes = [draw.size() for _ in range(draw.choice([4, 3, 5, 6]))]
    shapes = [sizes[index : index + 2] for index in range(len(sizes) - 1)]
    for end in (0, -1):
        if vector_ends and draw.flag(0.25):
            del shapes[end][end]
    return [draw.tensor(shape) for shape in shapes]


def _einsum(draw: Draw) -> Case:
    sizes = {letter: draw.size() for letter in "jiKa"[: draw.choice([3, 2, 4, 1])]}
    batch = draw.shape(0, 2) if draw.flag(0.3) else None
    terms, operands = [], {}
    for index in range(draw.choice([2, 1, 3, 2, 4])):
        labels = draw.subset(list(sizes), min_size=not draw.flag(0.1))
        # A repeated label takes a diagonal, and a dim of length 1 broadcasts.
        lengths = {label: 1 if draw.flag(0.06) else sizes[label] for label in labels}
        labels += [label for label in labels[:1] if lengths[label] < 10 and draw.flag(0.15)]
        shape = [lengths[label] for label in labels]
        if batch is not None and draw.flag(0.8):
            place = draw.integer(0, len(labels))
            labels.insert(place, "...")
            shape[place:place] = draw.broadcastable(batch)
        terms.append("".join(labels))
        operands[f"operand{index}"] = draw.tensor(shape)
    equation = draw.choice([",", ", "]).join(terms)
    if draw.flag(0.7):
        kept = draw.subset([label for label in sizes if label in equation])
        kept.insert(draw.integer(0, len(kept)), "..." * ("..." in equation))
        equation += "->" + "".join(kept)
    return args(equation=equation, **operands)


def _einsum_reference(equation: str, *operands: Array) -> Any:
    # A sum of integers may come in int64, as that of torch.sum does.
    wide = [x.astype(np.int64) if x.dtype.kind in "iu" else x for x in operands]
    return _in_any_order(np.einsum(equation, *wide), operands)


op(
    "torch.tensordot",
    _tensordot,
    reference=lambda a, b, dims=2: np.tensordot(a, b, dims),
    accuracy=_multiplied_then_summed,
)
op(
    "torch.linalg.multi_dot",
    lambda draw: args(tensors=_chain(draw, vector_ends=True)),
    reference=lambda tensors: _chain_product(*tensors),
    accuracy=_chained,
)
op(
    "torch.chain_matmul",
    lambda draw: args(**{f"matrix{i}": spec for i, spec in enumerate(_chain(draw, vector_ends=False))}),
    reference=_chain_product,
    accuracy=_chained,
)
# With one operand and nothing to sum, the result is a view.
op("torch.einsum", _einsum, reference=_einsum_reference, accuracy=_chained, aliasing=True)
