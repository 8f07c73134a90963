"""Running sums, products and extremes."""

from functools import partial
from typing import Any

import numpy as np

from ..accuracy import EXACT
from ..case import Case
from ..catalog import op
from ..dtype import COMPLEX, Array, bool_
from ._reduction import (
    DTYPE,
    LOG_SUM,
    PRODUCT,
    SUM,
    Reference,
    along_dim,
    log_sum_exp,
    other_than_dim,
    reduced_input,
    selected,
    total_dtype,
)


def scan(name: str, function: Reference, **facts: Any) -> None:
    inputs = reduced_input(dims="one", default="required", keepdim=False, near_one=facts["accuracy"] is PRODUCT)
    op(name, inputs, reference=along_dim(function), batch=other_than_dim, **facts)


def _running(extreme: np.ufunc, x: Array) -> tuple[Array, ...]:
    return (extreme.accumulate(x, -1),) * 2


def _values_twice(case: Case) -> str:
    return f"(r[0], {selected(case)})"


def _log_cumsum_exp(x: Array) -> Any:
    if x.dtype.kind != "c":
        return np.logaddexp.accumulate(x, -1)
    total, reach = x.copy(), 1
    while reach < x.shape[-1]:
        total[..., reach:] = log_sum_exp(np.stack([total[..., reach:], total[..., :-reach]], -1))
        reach *= 2
    return total.real, np.cos(total.imag), np.sin(total.imag)


def _any_branch(case: Case) -> str:
    """A complex logarithm is defined up to whole turns."""
    return "(r.real, r.imag.cos(), r.imag.sin())" if case.tensors["input"].dtype.kind == COMPLEX else ""


def _bool_self(law: str, case: Case) -> str | None:
    logical = law == "inplace" and case.tensors["input"].dtype is bool_
    return "in place, self's dtype acts as dtype=, and no running total is defined in bool" if logical else None


TAKES_DTYPE: dict[str, Any] = {
    "options": DTYPE,
    "out_sets_dtype": True,
    "returns": total_dtype,
    "exempt_when": _bool_self,
    "refusals": {"Bad in-place call": "in place, dtype= must be that of self"},
}
scan("torch.cumsum", lambda x: x.cumsum(-1), accuracy=SUM, **TAKES_DTYPE)
scan("torch.cumprod", lambda x: x.cumprod(-1), accuracy=PRODUCT, **TAKES_DTYPE)
scan("torch.cummax", partial(_running, np.maximum), accuracy=EXACT, observe=_values_twice)
scan("torch.cummin", partial(_running, np.minimum), accuracy=EXACT, observe=_values_twice)
scan("torch.logcumsumexp", _log_cumsum_exp, accuracy=LOG_SUM, observe=_any_branch, cost=2)
