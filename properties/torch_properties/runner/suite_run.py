"""The pytest hooks of a run of the suite."""

import os
import threading
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytest

from ..findings.finding import describe
from ..findings.known import BadFile
from ..laws._law import Target
from ..worker.client import JobError
from ..worker.peer import Peer
from . import profiles
from .ledger import Ledger
from .plan import Plan
from .progress import Progress
from .selection import BadOption
from .tester import Budget, Tester

_KEY = "torch_properties"
_RECORD = pytest.StashKey[dict[str, Any]]()
# Another pytest process and its worker take about this long to start, and a default test about TEST_SECONDS to run.
START_SECONDS, TEST_SECONDS = 5.0, 0.06


def _exit_with_parent() -> None:
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


class SuiteRun:
    """One object serves the pytest process and each of pytest-xdist's, which get the plan from the first."""

    def __init__(self, config: pytest.Config) -> None:
        profiles.register()
        self.config, self.sent = config, getattr(config, "workerinput", {}).get(_KEY)
        self.ledger: Ledger | None = None
        self.progress: Progress | None = None

    def __enter__(self) -> None:
        try:
            self.plan = Plan(**self.sent) if self.sent else Plan.from_options(self.config.option)
            with ExitStack() as stack:
                self.worker = stack.enter_context(closing(self.plan.worker()))
                self._prepare(stack)
                self._resources = stack.pop_all()
        except (BadOption, BadFile) as error:
            raise pytest.UsageError(str(error)) from None
        except OSError as error:
            raise pytest.UsageError(f"{error.filename}: {error.strerror}") from None
        self.config.pluginmanager.register(self, "torch-properties-run")

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _prepare(self, stack: ExitStack) -> None:
        plan, bugs = self.plan, self.plan.bugs()
        # Names are checked while the worker is still loading torch.
        peer = stack.enter_context(closing(Peer(plan.against, plan.preload))) if plan.against else None
        address = peer.address if peer else ""
        every, assumed = plan.all_targets(address), plan.devices or ["cpu"]
        if self.sent:
            threading.Thread(target=_exit_with_parent, daemon=True).start()
        else:
            plan.settle_devices(self.worker)
            every = every if plan.devices == assumed else plan.all_targets(address)
            plan.build["against"] = peer and peer.build
        if not every:
            hint = " The device property needs an accelerator." * (
                "device" in plan.properties and plan.devices == ["cpu"]
            )
            raise BadOption(
                f"the selection matches no test; `torch-properties list` shows what applies to each op.{hint}"
            )
        self.targets = every[plan.shard[0] - 1 :: plan.shard[1]]
        self.tester = Tester(plan, self.worker, bugs)
        if not (self.sent or self.config.option.collectonly):
            self.ledger = Ledger(plan)
            self._choose_processes()

    def _choose_processes(self) -> None:
        option, plan = self.config.option, self.plan
        if not hasattr(option, "numprocesses"):
            return
        if option.numprocesses is None and not (
            option.tx or option.usepdb or plan.in_process or plan.huge or option.keyword
        ):
            scale = profiles.profile_named(plan.profile).cases / profiles.PROFILES["default"].cases
            # Starting comes out of a budget, so there another process gains less.
            seconds = plan.budget / 2 if plan.budget else len(self.targets) * TEST_SECONDS * scale
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            processes = min(cores, len(self.targets), int(seconds / START_SECONDS))
            option.numprocesses = processes if processes > 1 else None
        if option.numprocesses and option.dist == "no":
            option.dist = "worksteal"

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "law(name): run the test for every op and device that this property covers")

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_KEY] = asdict(self.plan)

    def pytest_report_header(self) -> str:
        plan = self.plan
        return f"torch {plan.build['torch']} on {', '.join(plan.devices)}; profile {plan.profile}; --hypothesis-seed {plan.seed}"

    def pytest_sessionstart(self) -> None:
        if self.ledger:
            self.progress = Progress(self.ledger, len(self.targets))
            self.progress.start()

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if marker := metafunc.definition.get_closest_marker("law"):
            chosen = [target for target in self.targets if target.law.name == marker.args[0]]
            metafunc.parametrize("target", chosen, ids=[f"{target.op.name}-{target.device}" for target in chosen])

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        # A property that covers nothing in the selection leaves one item with no target.
        items[:] = [item for item in items if not (item.get_closest_marker("law") and item.get_closest_marker("skip"))]
        yield
        if self.plan.budget:
            processes = getattr(self.config, "workerinput", {}).get("workercount", 1)
            self.tester.budget = Budget(
                self.plan.budget, self.plan.budget - (time.time() - self.plan.started), -(-len(items) // processes)
            )

    @pytest.fixture
    def verify(self, request: pytest.FixtureRequest) -> Callable[[Target], None]:
        """Search for a case in which the property does not hold."""

        def search(target: Target) -> None:
            try:
                record = request.node.stash[_RECORD] = self.tester.test(target)
            except JobError as error:
                raise pytest.fail.Exception(
                    f"this is a fault in torch-properties, not in torch:\n{error}", pytrace=False
                ) from None
            skips = "; ".join(record["tally"]["skips"]) or "no case suits this property"
            if new := [entry for entry, _ in record["findings"] if not entry["known"]]:
                texts = [describe(entry, str(Path(self.plan.findings) / entry["script"])) for entry in new]
                pytest.fail("\n\n".join(texts), pytrace=False)
            if record["status"] == "vacuous":
                pytest.fail(
                    f"vacuous: none of {record['tally']['cases']} cases could have failed ({skips})", pytrace=False
                )
            if record["status"] not in ("passed", "known"):
                pytest.skip(skips)

        return search

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if call.when == "call" and _RECORD in item.stash:
            setattr(report, _KEY, item.stash[_RECORD])
            del item.stash[_RECORD]
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.ledger and (record := vars(report).pop(_KEY, None)):
            self.ledger.add(record)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.progress and self.ledger:
            self.progress.finished.set()
            self.ledger.close()
        if not self.targets and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            # More shards than tests leaves some with nothing to do.
            session.exitstatus = pytest.ExitCode.OK

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.ledger:
            terminalreporter.section("torch-properties")
            for line in self.ledger.summary():
                terminalreporter.write_line(line)
