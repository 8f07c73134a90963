"""Values and gradients on the device agree with the CPU's, and results stay on the device."""

from ._agree import agree
from ._law import Law
from ._paths import Backward, expected_gradients, sometimes_with_gradients
from ._trial import Trial


def check(trial: Trial) -> None:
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
