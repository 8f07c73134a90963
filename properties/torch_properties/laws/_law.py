"""A property, and a property aimed at one op on one device."""

import importlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from torch_strategies.capability import Capabilities
from torch_strategies.case import Case
from torch_strategies.choices import Source
from torch_strategies.draw import Draw
from torch_strategies.dtype import ALL, DType
from torch_strategies.entry import Op
from torch_strategies.style import DEFAULT, ORDINARY, Style

if TYPE_CHECKING:
    from ._trial import Trial

# CPU seconds for one case. The slowest honest ones take a tenth of this, and first-use imports a few seconds.
TIME_LIMIT = 10.0


@dataclass(frozen=True)
class Law:
    """`prepare` adds the law's own choices to a case, or gives None if the case is of no use to it.

    `cost` is the time of one case against the usual; a costly law gets fewer. An `opt_in` law runs only when named.
    """

    name: str
    check: Callable[["Trial"], None]
    applies: Callable[[Op, Capabilities], bool] = lambda op, capabilities: True
    prepare: Callable[[Draw, "Target", Case], Case | None] = lambda draw, target, case: case
    dtypes: Sequence[DType] = ALL
    style: Callable[[Style], Style] = lambda style: style
    cost: float = 1.0
    opt_in: bool = False
    off_cpu: bool = False
    keeps_valid: bool = True
    seconds: float = TIME_LIMIT

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A law that is its module's LAW travels as that module's name.
        module = self.check.__module__
        return (
            (_law_of, (module,))
            if getattr(sys.modules.get(module), "LAW", None) is self
            else super().__reduce_ex__(protocol)
        )

    def covers(self, op: Op, capabilities: Capabilities) -> bool:
        takes_a_dtype = any(dtype in self.dtypes for dtype in capabilities.dtypes)
        return self.name not in op.exempt and takes_a_dtype and self.applies(op, capabilities)


def _law_of(module: str) -> Any:
    return importlib.import_module(module).LAW


@dataclass(frozen=True)
class Target:
    """One test. `only` narrows the dtypes. `peer` is the address of another build to compare with.

    `huge` is the size, if any, that one batch is taken past.
    """

    op: Op
    law: Law
    capabilities: Capabilities
    device: str = "cpu"
    only: Sequence[DType] = ALL
    style: Style = DEFAULT
    peer: str = ""
    huge: int = 0

    @property
    def id(self) -> str:
        return f"{self.op.name}-{self.law.name}-{self.device}"

    @cached_property
    def dtypes(self) -> list[DType]:
        return [dtype for dtype in self.law.dtypes if dtype in self.capabilities.dtypes and dtype in self.only]

    @cached_property
    def _styles(self) -> tuple[Style, Style]:
        return self.law.style(self.style), replace(ORDINARY, odd_layouts=self.law.style(ORDINARY).odd_layouts)

    @property
    def seconds(self) -> float:
        """The CPU time after which a case counts as a hang."""
        return self.law.seconds * (100 if self.huge else 1)

    def has(self, feature: str) -> bool:
        return feature in self.capabilities.features

    def draw(self, source: Source, dtype: DType, ordinary: bool = False) -> Case | None:
        partners = [d for d in self.capabilities.dtypes if d in self.only]
        draw = Draw(source, dtype, self._styles[ordinary], partners)
        case = self.op.draw(draw)
        if self.is_exempt(case):
            return None
        if self.op.is_random(case):
            case.setup["seed"] = draw.seed()
        prepared = self.law.prepare(draw, self, case)
        return None if prepared is None or (self.law.keeps_valid and self.is_exempt(prepared)) else prepared

    def is_exempt(self, case: Case) -> bool:
        return bool(self.op.exempt_when and self.op.exempt_when(self.law.name, case))
