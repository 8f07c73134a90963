"""Evaluating an expression of a trial in another build of torch."""

import io
from multiprocessing.connection import Client, Connection
from typing import Any

from torch_strategies.build import build

from ..compare.judge import Expectation
from ..compare.leaves import leaves
from ._agree import Comparison, rerun_nearby, wrong_structure
from ._failure import Skipped
from ._trial import Trial

_connections: dict[str, Connection] = {}


def _value_there(trial: Trial, expression: str) -> Any:
    torch, address, steps = trial.value("torch"), trial.target.peer, trial.program.needed_for(expression)
    tensors = {step.writes[0]: build(step.spec).requires_grad_(step.requires_grad) for step in steps if step.spec}
    torch.save(("\n".join(step.source for step in steps), expression, tensors), request := io.BytesIO())
    if address not in _connections:
        _connections[address] = Client(address)
    try:
        _connections[address].send_bytes(request.getvalue())
        error, result = torch.load(io.BytesIO(_connections[address].recv_bytes()), weights_only=False)
    except (EOFError, ConnectionError):
        _connections.pop(address).close()
        raise Skipped("the other build crashes or hangs") from None
    if error:
        raise Skipped(f"the other build raises {error}")
    return result


def agree_with_peer(trial: Trial, got: str, check: str, *, gradient: bool = False) -> None:
    ours, theirs = trial.leaves(got), leaves(_value_there(trial, got))
    if len(ours) != len(theirs):
        return wrong_structure(trial, got, check, len(ours), len(theirs))
    nearby = rerun_nearby(trial, got, gradient)
    for index, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
        message = f"{check} has dtype {mine.dtype}, but should have {other.dtype}"
        if not mine.is_tensor or trial.require(f"{got}{mine.path}.dtype == {other.dtype}", check, message):
            Comparison(trial, got, mine, check, gradient=gradient, paths=2).against(
                Expectation(other.array), [nearby], index
            )
