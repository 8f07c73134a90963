"""Forward mode agrees with reverse mode."""

from torch_strategies.dtype import complex128, float64

from ._derivative import bind_directions, define_line, dot, double_precision_gradients, roughness, settle
from ._failure import Skipped
from ._law import Law
from ._paths import Backward
from ._trial import Trial


def check(trial: Trial) -> None:
    backward = Backward.of(trial, trial.baseline("result", trial.call()))
    if not backward.incoming or any(spec.dtype is not spec.dtype.widest for spec in backward.incoming.values()):
        raise Skipped("the result takes no gradient in double precision")
    trial.baseline("grads", backward.source("result"), "backward")
    directions = bind_directions(trial)
    trial.run(
        "reverse", dot({f"grads[{index}]": step for index, step in enumerate(directions.values())}, trial), "backward"
    )
    duals = {name: f"ad.make_dual({name}.detach().clone(), {step})" for name, step in directions.items()}
    parts = trial.leaves("result")
    tangents = ", ".join(f"ad.unpack_dual(dual{parts[index].path}).tangent" for index in backward.incoming)
    source = f"ad = torch.autograd.forward_ad\nwith ad.dual_level():\n    dual = {trial.call(duals)}\n    tangents = [{tangents}]"
    trial.do(source, "tangents", check="forward mode", refusable=True)
    # A missing tangent stands for zeros.
    present = {
        f"tangents[{i}]": name for i, name in enumerate(backward.bind()) if trial.value("tangents")[i] is not None
    }
    for tangent, name in present.items():
        if trial.value(tangent).is_complex() and not trial.value(name).is_complex():
            trial.require(f"not {tangent}.is_complex()", "dtype of the tangent", "a real result has a complex tangent")
            return
    trial.run("forward", dot(present, trial) or "0.0", "forward mode")

    def doubt() -> float:
        # At a kink each mode may pick its own subgradient.
        define_line(backward, "result", directions)
        return roughness(trial, "f")

    settle(trial, "forward", "reverse", "the forward-mode derivative", doubt)


LAW = Law(
    "forward_ad",
    check,
    lambda op, has: "forward_ad" in has.features,
    double_precision_gradients,
    dtypes=(float64, complex128),
    style=lambda style: style.calm.small,
    cost=3,
)
