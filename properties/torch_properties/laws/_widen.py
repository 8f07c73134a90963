"""The same call in float64 or complex128 on the CPU, as a standard for lower precisions."""

from dataclasses import replace
from typing import Any

from torch_strategies.case import Case, TensorSpec
from torch_strategies.dtype import DType
from torch_strategies.entry import Op
from torch_strategies.layout import PLAIN

from ._trial import Trial


def is_narrow(dtype: DType) -> bool:
    return dtype.inexact and dtype is not dtype.widest


def widened(spec: TensorSpec) -> TensorSpec:
    return spec.holding(spec.array, dtype=spec.dtype.widest if spec.dtype.inexact else spec.dtype, layout=PLAIN)


def with_defaults(trial: Trial) -> Case:
    """The case with the defaults that depend on its dtype spelled out."""
    case = trial.case
    if not (trial.op.defaults and case.dtype):
        return case
    return case.options(
        **{name: v for name, v in trial.op.defaults(case.dtype).items() if case.kwargs.get(name) is None}
    )


def wide_call(trial: Trial, op: Op | None = None) -> tuple[str, dict[str, str]]:
    """Source for the wide call, and the names of its tensors."""

    def wide(value: Any) -> Any:
        return value.widest if isinstance(value, DType) and value.inexact else value

    case = with_defaults(trial)
    case = replace(
        case, args={k: wide(v) for k, v in case.args.items()}, kwargs={k: wide(v) for k, v in case.kwargs.items()}
    )
    rename = trial.copies("wide", widened, "cpu")
    return trial.call(rename, case, "cpu", op=op), rename
