"""`check`, and the same as one pytest test for each property."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hypothesis import strategies as st

from .coverage import Coverage
from .keywords import checker


def check(fn: Any, signature: str | st.SearchStrategy[Any], **keywords: Any) -> Coverage:
    """Run every property that applies to `fn`, and raise AssertionError with the shrunk case if one fails.

    `fn` is a function, a `torch.autograd.Function`, a `torch.library` op or a module. `signature` is a string such as
    "(*b, d), (d)", or a Hypothesis strategy of the arguments. Print the result to see what was covered and skipped.

    reference: a plain torch function or module that computes the same.
    dtypes, devices, properties: one or several, in place of the defaults.
    skip: properties to leave out.
    sizes: for a size in the signature, its value or (lowest, highest). None is no bound.
    values: (lowest, highest) for all float tensors, or a dict of those by argument.
    sentinels: values to mix in, such as -100, or a dict of them by argument.
    options: keyword arguments to draw, as a list of values for each.
    mutates: the arguments that `fn` is meant to change.
    seed: another seed tries other inputs.
    seconds: search for this long, in place of a fixed number of cases.
    in_process: do not fork, for a debugger. A crash then ends the process.
    """
    __tracebackhide__ = True
    coverage = checker(fn, signature, **keywords).run()
    if not coverage.properties:
        reasons = "".join(f"\n  {what}: {why}" for what, why in coverage.skipped.items())
        raise AssertionError(f"nothing was checked on {coverage.name}:{reasons}")
    return coverage


def as_tests(fn: Any, signature: str | st.SearchStrategy[Any], **keywords: Any) -> Callable[[str], None]:
    """`check` as one pytest test for each property. Give the result a name that starts with `test_`."""
    import pytest

    whole = checker(fn, signature, **keywords)

    @pytest.mark.parametrize("name", whole.properties)
    def test(name: str) -> None:
        __tracebackhide__ = True
        coverage = replace(whole, properties=[name]).run()
        if name in coverage.skipped:
            pytest.skip(coverage.skipped[name])

    return test
