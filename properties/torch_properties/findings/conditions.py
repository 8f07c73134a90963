"""The conditions of known bugs, such as `input.abs > 88 or dtype == float16|bfloat16`. Parsed, never evaluated."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from torch_strategies.case import Case, TensorSpec
from torch_strategies.traits import ASPECTS, is_aspect, measure, subjects

_TEST = re.compile(
    r"\s*(?P<subject>\w+)(?:\.(?P<aspect>[\w\[\]-]+))?\s*(?P<sign>==|!=|<=|>=|<|>|!~|~)\s*(?P<values>\S.*?)\s*"
)
_NEXT_TEST = re.compile(r"\s+or\s+(?=[\w.\[\]-]+\s*[=!<>~])")
_ORDER: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ELEMENT_ASPECTS = ("", "abs", "real", "imag")


class Facts:
    """What conditions can ask about. `elements` has values at each wrong element, which stand in for whole tensors."""

    def __init__(self, case: Case, words: Mapping[str, Any], elements: Mapping[str, Any] = {}) -> None:
        self.subjects, self.elements = subjects(case) | dict(words), dict(elements)
        self.operands = [name for name in elements if name not in ("got", "expected", "symptom")] or list(case.tensors)
        if "got" in elements:
            self.elements["error"] = np.abs(elements["got"] + 0.0 - elements["expected"]) / np.abs(
                elements["expected"] + 0.0
            )
        if len(self.operands) > 1 and self.operands[0] in elements:
            first, second = (elements[name].astype(np.clongdouble) for name in self.operands[:2])
            self.elements["ratio"] = np.abs(first / second)

    def names(self, subject: str) -> list[str]:
        return {"any": self.operands, "result": ["got", "expected"]}.get(subject, [subject])


@dataclass(frozen=True)
class Test:
    subject: str
    aspect: str
    sign: str
    values: tuple[str, ...]

    def holds(self, facts: Facts) -> Any:
        """True or false, or one of them for each wrong element."""
        found = reduce(np.logical_or, (self._for(name, facts) for name in facts.names(self.subject)), np.False_)
        return ~found if self.sign[0] == "!" else found

    def _for(self, name: str, facts: Facts) -> Any:
        pointwise = name in facts.elements and self.aspect in _ELEMENT_ASPECTS
        subject = facts.elements[name] if pointwise else facts.subjects.get(name)
        measured = measure(subject, self.aspect)
        items = measured if isinstance(measured, list | tuple) else [measured]
        tests = (self._compare(item, value) for item in items if type(item) is not TensorSpec for value in self.values)
        found = reduce(np.logical_or, tests, np.False_)
        return found if pointwise else np.any(found)

    def _compare(self, item: Any, text: str) -> Any:
        if isinstance(item, np.ndarray) and item.dtype.kind == "U":
            return np.strings.find(item, text) >= 0 if self.sign[-1] == "~" else item == text
        if self.sign[-1] == "~":
            return text in str(item)
        if not isinstance(item, int | float | complex | np.ndarray | np.generic) or text.lower() in ("true", "false"):
            return self.sign[-2:] in ("==", "!=") and str(item).lower() == text.lower()
        numbers = np.asarray(item)
        if self.sign in _ORDER:
            return _ORDER[self.sign](numbers.real.astype(np.longdouble), np.longdouble(text))
        if text in ("nan", "finite"):
            return np.isnan(numbers) if text == "nan" else np.isfinite(numbers)
        if text == "integer":
            return numbers == np.floor(numbers.real + 0.0)
        if text == "lowest":
            return numbers.dtype.kind == "i" and numbers == np.iinfo(numbers.dtype).min
        return _is_number(text) and numbers.astype(np.clongdouble) == np.longdouble(text)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?(inf|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)", text))


@dataclass(frozen=True)
class Condition:
    """Tests of which one must hold."""

    tests: tuple[Test, ...]

    def holds(self, facts: Facts) -> Any:
        return reduce(np.logical_or, (test.holds(facts) for test in self.tests))


def parse_condition(text: str) -> Condition:
    tests = []
    for part in _NEXT_TEST.split(text):
        match = _TEST.fullmatch(part)
        if match is None:
            raise ValueError(
                f"cannot read the condition {text!r}; write it like 'input.abs >= 88' or 'dtype == float16|bfloat16'"
            )
        test = Test(
            match["subject"], match["aspect"] or "", match["sign"], tuple(v.strip() for v in match["values"].split("|"))
        )
        if test.aspect and not is_aspect(test.aspect):
            raise ValueError(f"unknown trait {test.aspect!r} in {text!r}; use one of {', '.join(ASPECTS)} or size[i]")
        if test.sign in _ORDER and not all(map(_is_number, test.values)):
            raise ValueError(f"{test.sign} needs a number in {text!r}")
        tests.append(test)
    return Condition(tuple(tests))
