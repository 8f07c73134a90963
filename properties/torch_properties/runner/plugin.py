"""The pytest plugin, loaded with `-p`. It adds the options, and does nothing more unless the suite is being run."""

from collections.abc import Generator
from pathlib import Path

import pytest

SUITE = Path(__file__).resolve().parent.parent / "suite"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("torch-properties")

    def repeatable(name: str, metavar: str, text: str) -> None:
        group.addoption(name, action="append", default=[], metavar=metavar, help=f"{text} Repeatable.")

    repeatable("--op", "NAME", "An op or module: its full name, the last parts of it, or a glob.")
    repeatable("--property", "NAME", "A property. Default: all that are not opt-in.")
    repeatable("--dtype", "NAME", "A dtype. Default: all that each op takes.")
    repeatable("--device", "NAME", "A device. Default: the CPU and any accelerator present.")
    repeatable("--preload", "MODULE", "A module to import in each worker, such as a backend.")
    repeatable("--known", "FILE", "One more file of known bugs.")
    group.addoption("--no-known", action="store_true", help="Use no known bugs, and report all that the search finds.")
    group.addoption(
        "--findings", default=".hypothesis/findings", metavar="DIR", help="Where findings go. Default: %(default)s."
    )
    group.addoption("--budget", metavar="TIME", help="Wall time to search for, such as 90s, 20m or 6h.")
    group.addoption("--shard", default="1/1", metavar="I/N", help="Run the I-th of N equal parts.")
    group.addoption(
        "--against",
        metavar="PYTHON",
        help="Compare with the torch of another Python, or of another CPU capability (default, avx2, avx512).",
    )
    group.addoption("--huge", action="store_true", help="Add batches past 2^31 elements, where memory allows.")
    group.addoption("--in-process", action="store_true", help="Run ops in the pytest process, for a debugger.")


def _runs_suite(config: pytest.Config) -> bool:
    if config.getoption("pyargs", False):
        return any(argument.startswith("torch_properties") for argument in config.args)
    paths = [(config.invocation_params.dir / argument.partition("::")[0]).resolve() for argument in config.args]
    return any(SUITE.is_relative_to(path) or path.is_relative_to(SUITE) for path in paths)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    # As a wrapper this comes before pytest-xdist reads -n, and before Hypothesis loads the profile.
    if config.option.help or config.option.version or not _runs_suite(config):
        return (yield)
    from .suite_run import SuiteRun

    with SuiteRun(config):
        return (yield)
