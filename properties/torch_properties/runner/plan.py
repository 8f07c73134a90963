"""A run's options, checked and resolved once, in a form that pytest-xdist can send to its workers."""

import secrets
import time
from argparse import Namespace
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch_strategies.catalog import unknown

from ..findings.known import Bug, load
from ..laws._huge import HUGE
from ..laws._law import Target
from ..worker.client import MEMORY_LIMIT, Died, InProcess, JobError, Runs, Worker
from ..worker.jobs import describe_build, device_problem
from .profiles import PROFILES, profile_named
from .selection import BadOption, parse_budget, parse_shard, select_dtypes, select_laws, select_ops, targets

_USUAL_DEVICES = ("cpu", "cuda", "mps", "xpu")


@dataclass
class Plan:
    ops: list[str]
    properties: list[str]
    dtypes: list[str]
    devices: list[str]
    preload: list[str]
    known: list[str]
    no_known: bool
    findings: str
    in_process: bool
    profile: str
    seed: int
    budget: float | None
    shard: tuple[int, int]
    against: str | None = None
    huge: bool = False
    run: str = field(default_factory=lambda: time.strftime("%Y%m%d-%H%M%S-") + secrets.token_hex(3))
    started: float = field(default_factory=time.time)
    build: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_options(cls, options: Namespace) -> "Plan":
        """Raises `BadOption` on whatever can be seen to be wrong without loading torch."""
        profile = options.hypothesis_profile or "default"
        try:
            repeatable = profile_named(profile).repeatable
        except Exception:
            raise BadOption(unknown("profile", profile, PROFILES)) from None
        given = options.hypothesis_seed
        if given is not None and not given.lstrip("-").isdecimal():
            raise BadOption(f"--hypothesis-seed must be a whole number, not {given!r}")
        if options.known and options.no_known:
            raise BadOption("--known and --no-known contradict each other")
        for module in options.preload:
            if not all(part.isidentifier() for part in module.split(".")) or module.endswith(".py"):
                raise BadOption(f"--preload takes the name of a module, such as {Path(module).stem!r}, not {module!r}")
        return cls(
            ops=options.op,
            properties=options.property or ["device"] * bool(options.against),
            dtypes=options.dtype,
            devices=list(dict.fromkeys(options.device)) or ["cpu"] * bool(options.against),
            preload=options.preload,
            known=[str(Path(path).absolute()) for path in options.known],
            no_known=options.no_known,
            findings=options.findings,
            in_process=options.in_process,
            profile=profile,
            seed=int(given) if given is not None else 0 if repeatable else secrets.randbelow(10**9),
            budget=None if options.budget is None else parse_budget(options.budget),
            shard=parse_shard(options.shard),
            against=options.against,
            huge=options.huge,
        )

    def worker(self) -> Runs:
        if self.in_process:
            return InProcess(self.preload)
        # Under a budget, imports would take the whole share of the test that happens to need them first.
        return Worker(self.preload, MEMORY_LIMIT << 10 * self.huge, warm=bool(self.budget) or not self.ops)

    def bugs(self) -> list[Bug]:
        return [] if self.no_known else load(map(Path, self.known))

    def all_targets(self, peer: str = "") -> list[Target]:
        """The tests of every shard."""
        ops, laws, dtypes = select_ops(self.ops), select_laws(self.properties), select_dtypes(self.dtypes)
        chosen = targets(ops, laws, dtypes, self.devices or ["cpu"], profile_named(self.profile).style, peer)
        return (
            [replace(target, huge=HUGE) if target.law.name == "batch" else target for target in chosen]
            if self.huge
            else chosen
        )

    def settle_devices(self, worker: Runs) -> None:
        """Ask the worker which build it has, and whether the devices work."""
        try:
            self.build = worker.call(describe_build)
        except (JobError, Died, ImportError) as error:
            what = f"--preload {' '.join(self.preload)}" if self.preload else "the worker"
            raise BadOption(f"{what} fails: {getattr(error, 'summary', error)}") from None
        present = ["cpu", *filter(None, [self.build["accelerator"]])]
        for device in self.devices:
            kind = device.partition(":")[0]
            if device == "meta" or (device != "cpu" and worker.call(device_problem, device)):
                usual = (
                    f"device {device!r} is not available here"
                    if kind in _USUAL_DEVICES
                    else unknown("device", device, [*present, *_USUAL_DEVICES])
                )
                raise BadOption(f"{usual} (present: {', '.join(present)})")
        self.devices = self.devices or present
