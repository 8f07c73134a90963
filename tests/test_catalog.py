"""The whole catalog draws valid calls that reach every documented argument."""

import ast
import inspect
import re
from collections import Counter
from contextlib import closing

import pytest
import torch

from planting import BUGS, target
from torch_properties.findings.known import Active
from torch_properties.laws._failure import Failed, Skipped
from torch_properties.laws._trial import Trial
from torch_properties.worker.client import Worker
from torch_strategies.capability import capabilities
from torch_strategies.catalog import catalog
from torch_strategies.choices import SeededSource
from torch_strategies.draw import Draw
from torch_strategies.style import DEFAULT

FAMILIES = sorted({op.family for op in catalog().values()})
DRAWS = 200
# The out, inplace and transfer properties pass these themselves.
PASSED_BY_PROPERTIES = {"op": {"out", "inplace"}, "module": {"inplace", "device", "dtype"}}


def drawn_cases(op):
    dtypes = capabilities(op).dtypes
    return [
        op.draw(Draw(SeededSource(seed), dtypes[seed % len(dtypes)], DEFAULT.small, dtypes)) for seed in range(DRAWS)
    ]


def resolve(name):
    value = torch
    for part in name.split(".")[1:]:
        value = getattr(value, part, None)
    return value


def parameters_of(function):
    """(positional names, keyword-only names) from the signature, or else from the first line of the docstring."""
    try:
        found = inspect.signature(function).parameters.values()
        if not all(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) or p.name == "self" for p in found):
            by_position = [p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
            return by_position, [p.name for p in found if p.kind is p.KEYWORD_ONLY]
    except (TypeError, ValueError):
        pass
    documented = re.match(r"\s*[\w.]+\((.*)\)", (function.__doc__ or "").strip().partition("\n")[0].partition("->")[0])
    try:
        arguments = ast.parse(f"def f({documented[1].replace(chr(92), '')}): pass").body[0].args
    except (TypeError, SyntaxError):
        return [], []
    is_method = inspect.ismethoddescriptor(function)
    return ["self"] * is_method + [a.arg for a in arguments.posonlyargs + arguments.args], [
        a.arg for a in arguments.kwonlyargs
    ]


def unreached(op):
    cases, function = drawn_cases(op), resolve(op.name)
    if not callable(function):
        return set()
    most, missing = max(len(case.args) for case in cases), set()
    named = {name for case in cases for name in case.arguments}
    if op.kind == "module":
        built = {name for case in cases for name in case.init}
        missing = {name for names in parameters_of(function.__init__) for name in names} - built - {"self"}
        function, most = function.forward, most + 1
    by_position, by_name = parameters_of(function)
    missing |= set(by_position[most:] + by_name) - named
    return {name for name in missing if not name.startswith("_")} - PASSED_BY_PROPERTIES[op.kind] - set(op.undrawn)


def invalid_calls(name):
    """Why calls were refused, leaving aside the known bugs, under which a valid call raises."""
    chosen, reasons = target(name, "purity"), Counter()
    known = Active.of([bug for bug in BUGS if bug.concerns(chosen)], chosen)
    for case in drawn_cases(chosen.op):
        if known and known.would_kill(case):
            continue
        trial = Trial(chosen, case)
        try:
            trial.start()
            trial.baseline("result", trial.bare_call())
        except Skipped as skip:
            reasons[str(skip)] += 1
        except Failed as failed:
            if not known or known.recognise(case, failed.failure)[1] is not None:
                reasons[failed.failure.message] += 1
    return reasons


@pytest.fixture(scope="module")
def worker():
    with closing(Worker()) as started:
        yield started


def entries(family):
    return [op for op in catalog().values() if op.family == family]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_documented_argument_is_drawn(family):
    assert not {op.name: missing for op in entries(family) if (missing := unreached(op))}


@pytest.mark.parametrize("family", FAMILIES)
def test_99_percent_of_calls_are_valid(family, worker):
    found = {op.name: worker.call(invalid_calls, op.name) for op in entries(family)}
    assert not {name: dict(reasons) for name, reasons in found.items() if reasons.total() > DRAWS // 100}


def test_90_percent_of_deterministic_ops_have_a_reference():
    deterministic = [op for op in catalog().values() if op.random is not True]
    assert sum(bool(op.reference or op.loop) for op in deterministic) >= 0.9 * len(deterministic)
