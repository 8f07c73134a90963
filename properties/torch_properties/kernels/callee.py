"""A user's callable: what it and its arguments are called, and how they are passed."""

import functools
import inspect
import keyword
import re
from collections.abc import Collection, Sequence
from typing import Any

import torch

from torch_strategies.torch_private import library_schema

# The variables and builtins of the laws' own source.
RESERVED = frozenset(
    """abs accepted actual ad alone arguments at backend bytearray cmath compiled correct count derivative dual expected
    expected_grads f fake first forward got grad grad_output grads graphs loop lower math meta mode module numeric one own
    passed pieces r real reference refused result reverse sample second serial slope state str sum t tangents torch tuple
    unwrap whole wide zip""".split()  # noqa: SIM905
)


def _safe(name: str, taken: str = "") -> str:
    name = re.sub(r"\W|^(?=\d)", "_", name)
    while name in RESERVED or name == taken or keyword.iskeyword(name):
        name += "_"
    return name


def is_function_class(fn: Any) -> bool:
    return isinstance(fn, type) and issubclass(fn, torch.autograd.Function)


def _argument_names(fn: Any) -> tuple[list[str], list[str]]:
    """Those that can be passed by position, and those that cannot, as far as `fn` tells them."""
    target = fn.forward if is_function_class(fn) or isinstance(fn, torch.nn.Module) else fn
    try:
        parameters = inspect.signature(target).parameters.values()
    except (TypeError, ValueError):
        return [], []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    has_context = is_function_class(fn) and fn.setup_context is torch.autograd.Function.setup_context
    return names[has_context:], [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]


class Callee:
    """`writes` are the arguments that a `torch.library` op declares it changes."""

    def __init__(self, fn: Any) -> None:
        self.fn = fn = (
            fn.__self__ if is_function_class(getattr(fn, "__self__", None)) and fn.__name__ == "apply" else fn
        )
        schema = library_schema(fn)
        self.is_library_op = schema is not None
        arguments = schema.arguments if schema else []
        self.writes = [argument.name for argument in arguments if argument.is_write]
        if schema:
            name = str(schema.name).rpartition(":")[2]
            self.positional, self._keyword_only = (
                [a.name for a in arguments if a.kwarg_only is k] for k in (False, True)
            )
        else:
            named = fn.func if isinstance(fn, functools.partial) else fn
            name = getattr(named, "__name__", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(named).__name__).lower())
            self.positional, self._keyword_only = _argument_names(fn)
        self.name = _safe("fn" if name == "<lambda>" else name)

    def variable(self, name: str, by_keyword: bool = False) -> str:
        """What the laws call an argument."""
        variable = _safe(name, self.name)
        if by_keyword and variable != name:
            raise ValueError(f"the properties use the name {name!r} themselves; pass it by position, through a lambda")
        return variable

    def bind(self, given: Sequence[tuple[str, bool]], options: Collection[str]) -> tuple[list[str], list[str]]:
        """The function's name for each (name, whether the user wrote it), and those that go by keyword."""
        names: list[str] = []
        by_keyword: list[str] = []
        for place, (name, written) in enumerate(given):
            here = self.positional[place] if place < len(self.positional) else name
            elsewhere = written and (name in self._keyword_only or (name in self.positional and name != here))
            if name in options or elsewhere or (written and by_keyword):
                by_keyword.append(name)
            elif by_keyword:
                raise ValueError(
                    f"argument {place + 1} follows {by_keyword[-1]!r}, which goes by keyword, so name it too"
                )
            names.append(name if name in by_keyword else here)
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{self.name} would be given {twice[0]!r} twice")
        if not is_function_class(self.fn):
            return names, by_keyword
        # apply takes no keywords.
        if by_keyword and self.in_order(names) != self.positional[: len(names)]:
            raise ValueError(f"{self.name}.apply takes its arguments in turn: {', '.join(self.positional)}")
        return names, []

    def in_order(self, names: Sequence[str]) -> list[str]:
        return [name for name in self.positional if name in names] + [n for n in names if n not in self.positional]
