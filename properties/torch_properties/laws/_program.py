"""A program that is run line by line and remembered, so that it can be printed or run again on other values."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from torch_strategies.build import build
from torch_strategies.case import TensorSpec
from torch_strategies.source import tensor_source

_IDENTIFIER = re.compile(r"(?<![\w.'\"])[A-Za-z_]\w*(?!\w*=[^=])")


@lru_cache(maxsize=4096)
def _compiled(source: str, mode: str) -> CodeType:
    return compile(source, "<property>", mode)


class Step(NamedTuple):
    """Source that changes the variables in `writes`, or a tensor to be made. A step that writes nothing always counts.

    `may_refuse` marks a call for which an ordinary error is as good as the right answer.
    """

    writes: tuple[str, ...]
    source: str = ""
    spec: TensorSpec | None = None
    device: str = "cpu"
    requires_grad: bool = False
    may_refuse: bool = False

    def text(self) -> str:
        if self.spec is not None:
            return (
                f"{self.writes[0]} = {tensor_source(self.spec, self.device)}" + ".requires_grad_()" * self.requires_grad
            )
        if not self.may_refuse:
            return self.source
        body = "".join(f"    {line}\n" for line in self.source.splitlines())
        return f"try:\n{body}except {ORDINARY_ERRORS}:\n    raise SystemExit(0)  # refusing is right too"


ORDINARY_ERRORS = "(RuntimeError, TypeError, ValueError, IndexError)"


class Program:
    def __init__(self, objects: Mapping[str, Any]) -> None:
        import torch

        self.objects = objects
        self.variables: dict[str, Any] = {"torch": torch, "math": math, **objects}
        self.steps: list[Step] = []

    def execute(self, step: Step) -> None:
        self.steps.append(step)
        if step.spec is None:
            exec(_compiled(step.source, "exec"), self.variables)
        else:
            tensor = build(step.spec, step.device)
            self.variables[step.writes[0]] = tensor.requires_grad_() if step.requires_grad else tensor

    def value(self, expression: str) -> Any:
        if expression in self.variables:
            return self.variables[expression]
        return eval(_compiled(expression, "eval"), self.variables)

    def needed_for(self, source: str) -> list[Step]:
        """The steps so far that `source` depends on."""
        names, kept = set(_IDENTIFIER.findall(source)), set[int]()
        while fresh := [
            i for i, s in enumerate(self.steps) if i not in kept and (not s.writes or names & set(s.writes))
        ]:
            kept.update(fresh)
            names.update(name for index in fresh for name in _IDENTIFIER.findall(self.steps[index].source))
        return [self.steps[index] for index in sorted(kept)]

    def script(self, ending: str, *, whole: bool = False) -> str:
        return "\n".join([*(step.text() for step in (self.steps if whole else self.needed_for(ending))), ending])

    def rerun(self, steps: Iterable[Step], expression: str, change: Callable[[Step], TensorSpec]) -> Any:
        """The value of `expression` after `steps`, with each tensor replaced by what `change` gives for it."""
        again = Program(self.objects)
        for step in steps:
            again.execute(step if step.spec is None else step._replace(spec=change(step)))
        return again.value(expression)

    def close(self) -> None:
        # Functions that a step defined refer back to the variables; without this, tensors wait for the collector.
        self.variables.clear()
