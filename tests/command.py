"""Running the real command in a folder of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join(str(ROOT / folder) for folder in ("strategies", "properties"))
}
COMMAND = [sys.executable, "-m", "torch_properties"]
FINDINGS = ".hypothesis/findings"
# sin is wrong for 16 or more elements, cos crashes on a strided tensor, and tan raises with markup in its message.
FAULTY = """
import ctypes, os, torch
sin, cos, tan = torch.sin, torch.cos, torch.tan
if not os.path.exists("fixed"):
    torch.sin = lambda x, **k: sin(x, **k) * (2 if x.numel() >= 16 else 1)
    torch.cos = lambda x, **k: cos(x, **k) if x.is_contiguous() else ctypes.string_at(0)
    def raising(x, **k):
        if x.ndim == 3:
            raise ValueError("<script>alert('coding: x')</script> ``` \\\\ \\x1b[31m")
        return tan(x, **k)
    torch.tan = raising
"""


def command(folder, *arguments, **environment):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=folder, env=ENVIRONMENT | environment, capture_output=True, text=True
    )


def findings(folder):
    return json.loads((folder / FINDINGS / "findings.json").read_text())["findings"]


def records(folder):
    """Each run's plan and its tests, oldest first."""
    files = sorted((folder / FINDINGS / "runs").glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns)
    return [
        (lines[0], lines[1:])
        for lines in ([json.loads(line) for line in file.read_text().splitlines()] for file in files)
    ]
