"""A failure's standalone script, and running it to see that it fails."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from ..laws._failure import Failure
from ..laws._law import Target
from ..worker.client import Died, Runs
from ..worker.jobs import run_script

# A case that outran the full limit once and this limit again, in a fresh worker, is a hang.
HANG_SECONDS = 4.0
UNVERIFIED = (
    "# This script did not fail when it was tried, although its case does. Use: torch-properties replay case.json\n"
)
_MODULES = ("base64", "cmath", "math", "zlib")
_LITTER = "[torch.full((2 ** (k % 12),), {}) for k in range(48)]"
_ANOTHER_STATE = f"import torch\ntorch.set_num_threads(2)\n{_LITTER.format(1234.5)}\n"
_REPEATED = f"""torch.set_num_threads(1)
for attempt in range(200):  # The outcome may depend on what freed memory holds.
    {_LITTER.format("torch.nan")}
"""


def script_for(failure: Failure, preload: Sequence[str]) -> str:
    imports = [f"import {module}" for module in _MODULES if re.search(rf"(?<![\w.]){module}\.", failure.script)]
    imports += ["import torch", *(f"import {module}" for module in preload)]
    comment = "".join(character if character.isprintable() else " " for character in failure.message)
    # Python would read "coding:" in a first-line comment as the encoding of the file.
    return f"# {comment[:200].replace('coding', 'coding ')}\n" + "\n".join(imports) + f"\n\n{failure.script}\n"


def _ending(worker: Runs, target: Target, failure: Failure, script: str) -> str:
    """How the script ends in a fresh process, if that is the way in which the case failed."""
    worker.restart(bare=True)
    try:
        error = worker.call(
            run_script, script, target.op, HANG_SECONDS if failure.kind == "timeout" else target.seconds
        )
    except Died as died:
        return died.cause if failure.kind == ("timeout" if died.timed_out else "crash") else ""
    finally:
        worker.restart()
    due = {"mismatch": ("AssertionError",), "error": (failure.symptom.partition(":")[0], "AssertionError")}
    return error if error and error.partition(":")[0].rpartition(".")[2] in due.get(failure.kind, ()) else ""


def failing_script(worker: Runs, target: Target, failure: Failure) -> str | None:
    """The shortest script that was seen to fail. It repeats the call if another process might need that."""

    def is_steady(script: str, ending: str) -> bool:
        if failure.kind != "mismatch":
            return ending not in ("SIGSEGV", "SIGABRT")
        return ending == _ending(worker, target, failure, _ANOTHER_STATE + script)

    for source in dict.fromkeys([failure.script, failure.whole_script or failure.script]):
        once = script_for(replace(failure, script=source), worker.preload)
        ending = _ending(worker, target, failure, once)
        # A user's own kernel runs in a plain fork, where a second thread can hang.
        if ending and (target.op.objects or is_steady(once, ending)):
            return once
        repeated = script_for(replace(failure, script=_REPEATED + textwrap.indent(source, "    ")), worker.preload)
        if failure.kind != "timeout" and _ending(worker, target, failure, repeated):
            return repeated
        if ending:
            return once
    return None
