"""Starting another build of torch for `--against`."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

CAPABILITIES = ("default", "avx2", "avx512")


class Peer:
    """`against` is another environment's Python, or a CPU capability for this one. Raises OSError if it does not start."""

    def __init__(self, against: str, preload: Sequence[str]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.address = f"{self._folder.name}/socket"
        same = against.lower() in CAPABILITIES
        environment = {**os.environ, "OMP_WAIT_POLICY": "PASSIVE"} | (
            {"ATEN_CPU_CAPABILITY": against.lower()} if same else {}
        )
        environment.pop("" if same else "PYTHONPATH", None)
        # Run as -c, so that this package's folder does not come first on the other Python's path.
        script = Path(__file__).with_name("peer_server.py").read_text()
        with tempfile.TemporaryFile("w+") as errors:
            self._process = subprocess.Popen(
                [sys.executable if same else against, "-c", script, self.address, *(preload if same else ())],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=environment, text=True, start_new_session=True,
            )  # fmt: skip
            assert self._process.stdout is not None
            self.build = next((line[6:].strip() for line in self._process.stdout if line.startswith("ready ")), "")
            if not self.build:
                self.close()
                errors.seek(0)
                raise OSError(0, ["it is not a Python with torch", *errors.read().splitlines()][-1], against)

    def close(self) -> None:
        self._process.communicate()
        self._folder.cleanup()
