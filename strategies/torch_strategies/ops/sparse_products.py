"""Matrix products with a sparse operand."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING
from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import FLOATS, Array, DType
from ..entry import Generator
from ._sparse import COO, CSR, SPARSE, calling, dense, sparse_op, sparse_parts, specified

# Each term is added into the result on its own.
PRODUCT = ACCUMULATING.but(stepwise=True)


def _has_csr_product(dtype: DType) -> bool:
    """Without reduce=, the CPU multiplies a CSR matrix only in single and double precision."""
    return dtype.inexact and dtype.real.bits > 16


def _product(takes_csr: Callable[[DType], bool] = lambda dtype: False) -> Generator:
    def generate(draw: Draw) -> Case:
        layouts = (COO, CSR) if takes_csr(draw.dtype) else (COO,)
        rows, inner, columns = draw.size(), draw.size(), draw.size()
        return args(**sparse_parts(draw, (rows, inner), layouts), mat2=draw.tensor((inner, columns)))

    return generate


def _times(indices: Array, values: Array, size: Any, layout: str, mat2: Array, reduce: str = "sum") -> Array:
    """Only specified elements are multiplied, so an infinity in `mat2` does not meet the zeros."""
    present = specified(indices, size)[..., None]
    terms = dense(indices, values, size)[..., None] * mat2
    if reduce in ("sum", "mean"):
        total = np.where(present, terms, terms.dtype.type(0)).sum(1)
        return np.asarray(total / np.maximum(present.sum(1), 1) if reduce == "mean" else total)
    sign = 1 if reduce == "amax" else -1
    return np.where(present.any(1), sign * np.max(sign * terms, 1, where=present, initial=-np.inf), 0)


def _reduction(draw: Draw, case: Case) -> Any:
    if case.args["layout"] != CSR or draw.dtype not in FLOATS:
        return OMIT
    reductions = ("sum", "mean", "amax", "amin")
    return draw.option(*reductions) if _has_csr_product(draw.dtype) else draw.choice(reductions)


def _added(generate: Generator) -> Generator:
    def generate_with_input(draw: Draw) -> Case:
        case = generate(draw)
        x = draw.tensor((case.args["size"][0], case.args["mat2"].shape[1]))
        return replace(case, args={"input": x} | case.args)

    return generate_with_input


def _plus_times(x: Array, *product: Any, beta: Any = 1, alpha: Any = 1) -> Array:
    return np.asarray((beta * x if beta else 0) + alpha * _times(*product))


def _factor(draw: Draw, case: Case) -> Any:
    return draw.maybe(draw.scalar(calm=True))


_FACTORS = {"beta": _factor, "alpha": _factor}
_TIMES: dict[str, Any] = {"reference": _times, "accuracy": PRODUCT}
_PLUS_TIMES: dict[str, Any] = {"reference": _plus_times, "accuracy": PRODUCT, "options": _FACTORS}
sparse_op(
    "torch.sparse.mm",
    _product(lambda dtype: dtype in FLOATS or _has_csr_product(dtype)),
    options={"reduce": _reduction},
    template=calling("torch.sparse.mm", SPARSE, "{mat2}"),
    **_TIMES,
)
sparse_op("torch.smm", _product(), template=calling("torch.smm", SPARSE, "{mat2}"), **_TIMES)
sparse_op("torch.hspmm", _product(), template=calling("torch.hspmm", SPARSE, "{mat2}"), **_TIMES)
sparse_op(
    "torch.sparse.addmm",
    _added(_product(_has_csr_product)),
    template=calling("torch.sparse.addmm", "{input}", SPARSE, "{mat2}"),
    **_PLUS_TIMES,
)
sparse_op(
    "torch.sspaddmm",
    _added(_product()),
    template=calling("torch.sspaddmm", "{input}.to_sparse()", SPARSE, "{mat2}"),
    **_PLUS_TIMES,
)


def _sampled_input(draw: Draw) -> Case:
    rows, inner, columns = draw.size(), draw.size(), draw.size()
    parts = sparse_parts(draw, (rows, columns), (CSR,))
    return args(**parts, mat1=draw.tensor((rows, inner)), mat2=draw.tensor((inner, columns)))


def _sampled(
    indices: Array, values: Array, size: Any, layout: str, mat1: Array, mat2: Array, beta: Any = 1, alpha: Any = 1
) -> Array:
    return np.where(specified(indices, size), alpha * (mat1 @ mat2) + beta * dense(indices, values, size), 0)


sparse_op(
    "torch.sparse.sampled_addmm",
    _sampled_input,
    options=_FACTORS,
    template=calling("torch.sparse.sampled_addmm", SPARSE, "{mat1}", "{mat2}"),
    reference=_sampled,
    accuracy=PRODUCT,
)
