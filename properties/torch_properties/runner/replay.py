"""Rerunning saved findings."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from torch_strategies.capability import capabilities
from torch_strategies.catalog import catalog, unknown

from ..findings.bench import Bench
from ..findings.known import BadFile
from ..findings.store import INDEX, Store, read_saved
from ..laws import laws
from ..laws._law import Target
from ..worker.client import InProcess, JobError, Runs, Worker
from ..worker.jobs import device_problem

CASE = "case.json"


def _case_files(path: Path) -> Iterator[Path]:
    folder = path.parent if path.name == INDEX else path
    if (folder / INDEX).is_file():
        yield from (folder / entry["case"] for entry in Store(folder).entries() if not entry["known"])
    elif path.is_dir():
        yield from sorted(path.rglob(CASE)) or [path / CASE]
    else:
        yield path.with_name(CASE) if path.suffix in (".py", ".md", ".toml") and path.with_name(CASE).exists() else path


def replay(paths: Sequence[Path], preload: Sequence[str] | None = None, in_process: bool = False) -> bool:
    """Print what becomes of each finding under `paths`, and say whether any still fails."""
    cases = {file: read_saved(file) for path in paths for file in _case_files(path)}
    failing = 0
    workers: dict[tuple[str, ...], Runs] = {}
    with ExitStack() as stack:
        for file, saved in cases.items():
            if saved.case.op not in catalog():
                raise BadFile(f"{file}: {unknown('op', saved.case.op, catalog())}")
            op, modules = catalog()[saved.case.op], tuple(saved.preload if preload is None else filter(None, preload))
            if modules not in workers:
                workers[modules] = stack.enter_context(closing(InProcess(modules) if in_process else Worker(modules)))
            target = Target(op, laws()[saved.property], capabilities(op), saved.device)
            try:
                if problem := workers[modules].call(device_problem, saved.device):
                    raise BadFile(f"{file}: it needs the device {saved.device!r}: {problem}")
                failure = Bench(workers[modules], target, ordinary=saved.ordinary).run(saved.case)
            except JobError as error:
                raise BadFile(f"{file}: it cannot be run: {error.summary}") from None
            failing += failure is not None
            print(f"{file}: {f'still fails: {failure.message}' if failure else 'passes'}")
    print(f"{failing} of {len(cases)} still fail")
    return bool(failing)
