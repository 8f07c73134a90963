"""Running one test of the suite inside this process, where a fault can be planted with monkeypatch."""

from torch_properties.findings.bench import Bench
from torch_properties.findings.known import Active, load
from torch_properties.laws import laws
from torch_properties.laws._law import Target
from torch_properties.runner.search import Search
from torch_properties.runner.selection import select_dtypes
from torch_properties.worker.client import InProcess
from torch_strategies.capability import capabilities
from torch_strategies.catalog import catalog


def target(op, law, dtypes=(), **fields):
    entry = catalog()[op]
    return Target(entry, laws()[law], capabilities(entry), only=select_dtypes(dtypes), **fields)


def search(op, law, *, cases=150, dtypes=(), worker=None, seed=0, known=None, **fields):
    """The finished search. Built-in known bugs are taken to be there, unless `known` gives others."""
    chosen = target(op, law, dtypes, **fields)
    bugs = [bug for bug in (BUGS if known is None else known) if bug.concerns(chosen)]
    found = Search(Bench(worker or InProcess(), chosen, Active.of(bugs, chosen)), most_findings=1)
    found.explore(seed, cases)
    return found


BUGS = load()
