"""Values and gradients on the device agree with the CPU's, and results stay on the device.

Under `--against`, the other side is another build of torch.
"""

from ._agree import agree
from ._law import Law
from ._paths import Backward, expected_gradients, sometimes_with_gradients
from ._peer import agree_with_peer
from ._trial import Trial


def _against_another_build(trial: Trial) -> None:
    agree_with_peer(trial, trial.baseline("got", trial.call()), "this build's result")
    if expected_gradients(Backward.of(trial, "got"), "got"):
        agree_with_peer(trial, "expected_grads", "this build's gradient", gradient=True)


def check(trial: Trial) -> None:
    if trial.target.peer:
        return _against_another_build(trial)
    on_cpu = trial.copies("cpu", lambda spec: spec, "cpu")
    expected = trial.baseline("expected", trial.call(on_cpu, device="cpu"), "the call on the CPU")
    got = trial.baseline("got", trial.call())
    agree(trial, got, expected, "the result on the device")
    backward = Backward.of(trial, expected)
    if expected_gradients(backward, expected, on_cpu, backward.bind("_cpu", device="cpu")):
        grads = trial.baseline("grads", backward.source(got), "backward on the device")
        agree(trial, grads, "expected_grads", "gradient on the device", gradient=True)


LAW = Law(
    "device",
    check,
    lambda op, has: op.random is not True,
    lambda draw, target, case: None if target.op.is_random(case) else sometimes_with_gradients(draw, target, case),
    off_cpu=True,
)
