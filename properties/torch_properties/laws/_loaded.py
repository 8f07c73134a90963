"""A module that owns the case's parameters, for the properties that are about the module itself."""

from dataclasses import replace

from torch_strategies.capability import Capabilities
from torch_strategies.case import variable
from torch_strategies.entry import Op

from ._trial import Trial


def is_module(op: Op, capabilities: Capabilities) -> bool:
    return op.kind == "module"


def load_state(trial: Trial) -> None:
    # Its parameters will need gradients, which the snapshot's ordinary case did not.
    trial.ordinary = False
    if state := ", ".join(f"{key!r}: {variable(key)}.detach().clone()" for key in trial.case.state):
        trial.do(f"module.load_state_dict({{{state}}}, strict=False, assign=True)", "module", check="load_state_dict")


def call_on(trial: Trial, module: str = "module", rename: dict[str, str] | None = None) -> str:
    """Source that calls `module` with its own parameters."""
    call = trial.call(rename or {}, replace(trial.case, state={}))
    return call if module == "module" else f"(lambda module: {call})({module})"
