"""The ways in which a trial ends early."""

import re
from dataclasses import dataclass, field
from typing import Any

from torch_strategies.entry import Op


@dataclass
class Failure:
    """`kind` is mismatch, error, crash or timeout. `check` names the comparison, and `symptom` the way it went wrong.

    `script` is the source that shows it. `elements` holds, for known bugs to match, values at each wrong element, and
    `operands` the inputs at the one that is reported. For a death, `whole_script` keeps the earlier steps too, since
    any of them may have corrupted memory.
    """

    kind: str
    check: str
    symptom: str
    message: str
    script: str = ""
    got: str = ""
    expected: str = ""
    allowed: str = ""
    elements: dict[str, Any] = field(default_factory=dict, repr=False)
    operands: dict[str, Any] = field(default_factory=dict, repr=False)
    whole_script: str = ""

    @property
    def signature(self) -> tuple[str, str, str]:
        return self.kind, self.check, self.symptom


class Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class Skipped(Exception):
    """The case cannot be judged, for the reason given."""


class Absorbed(Exception):
    """A known bug stopped the case."""


NOT_IMPLEMENTED = "not implemented"
_REFUSALS = {
    NOT_IMPLEMENTED: re.compile(
        r"not (yet |currently )?(implemented|supported)|(does not|doesn't|do not|don't) (yet |currently )?support"
        r"|unsupported (d?type|scalar ?type|input|data ?type)|only (supports?|implemented|supported)|\bNYI\b",
        re.IGNORECASE,
    ),
    "ExpandedWeights declines the module": re.compile(r"Expanded ?Weights? (encountered|expects|requires|only|doesn)"),
    "vmap declines the op": re.compile(r"\bvmap\b|Batching rule|BatchedTensor|while vmap"),
    "the result depends on values that fake and meta tensors lack": re.compile(
        r"DataDependent|DynamicOutputShape|UnsupportedOperator|GuardOnDataDependent|data-(in)?dependent"
        r"|(out of|called on) meta tensor|numpy\(\) is not supported for tensor subclasses"
    ),
    "a scalar does not fit the dtype": re.compile(
        r"cannot be converted to type .* without overflow|outside the representable range of"
    ),
}
_NOT_ORDINARY = re.compile(r"INTERNAL ASSERT|device-side assert|illegal memory access|std::bad_alloc|vector::_M_")


_ABSENT = re.compile(r"unexpected keyword argument|(module 'torch[\w.]*'|'Tensor' object) has no attribute")


def is_absent(error: BaseException) -> bool:
    """Whether `error` says that torch has no such op or argument."""
    return bool(_ABSENT.search(str(error)))


def is_internal(error: BaseException) -> bool:
    """Whether `error` is torch tripping over itself, which no input excuses."""
    return bool(_NOT_ORDINARY.search(str(error))) or isinstance(error, SystemError)


def refusal(op: Op, error: BaseException) -> str | None:
    """Why torch declined the call, if it says that it lacks the feature or the op's entry allows it."""
    if is_internal(error):
        return None
    text = f"{type(error).__name__}: {error}"
    documented = (reason for pattern, reason in op.refusals.items() if re.search(pattern, text))
    general = (reason for reason, pattern in _REFUSALS.items() if pattern.search(text))
    return next(documented, None) or next(general, NOT_IMPLEMENTED if isinstance(error, NotImplementedError) else None)


def error_failure(check: str, error: BaseException) -> Failure:
    first_line = (str(error).strip() or "no message").splitlines()[0][:400]
    stem = " ".join(
        re.sub(
            r"\b(Half|BFloat16|Float|Double|Complex\w+|Long|Int|Short|Char|Byte|Bool)\b|[^A-Za-z]", " ", first_line
        ).split()[:6]
    )
    name = type(error).__name__
    return Failure("error", check, f"{name}: {stem}", f"{check} raises {name}: {first_line}")
