"""Second derivatives, in every pair of modes, agree with differences of the first. Nightly goes one order higher."""

from torch_strategies.case import Case
from torch_strategies.choices import weighted
from torch_strategies.draw import Draw
from torch_strategies.dtype import complex128, float64

from ._derivative import bind_directions, define_line, double_precision_gradients, matches_differences
from ._failure import Skipped
from ._law import Law, Target
from ._paths import Backward, with_setup
from ._trial import Trial

# Each turns a scalar function into its derivative. The second and third nest under torch.func.
_OPERATORS = {
    "reverse": """def reverse(g):
    def slope(t):
        y = g(t := t if t.requires_grad else t.clone().requires_grad_())
        return torch.autograd.grad(y, t, create_graph=True, materialize_grads=True)[0] if y.requires_grad else 0 * t
    return slope""",
    "grad": "grad = torch.func.grad",
    "forward": "def forward(g):\n    return lambda t: torch.func.jvp(g, (t,), (torch.ones_like(t),))[1]",
}
_MODES = {
    "reverse over reverse": ("reverse", "reverse"),
    "forward over reverse": ("forward", "grad"),
    "forward over forward": ("forward", "forward"),
    "third reverse": ("reverse", "reverse", "reverse"),
}
# Forward mode costs several times as much.
_MODE_TABLE = weighted(*zip(_MODES, (4, 1, 1, 3), strict=True))


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    modes = [
        name
        for name in _MODE_TABLE
        if ("forward" not in name or target.has("forward_ad")) and ("third" not in name or draw.style.deep)
    ]
    chosen = double_precision_gradients(draw, target, case)
    return chosen and with_setup(chosen, mode=draw.choice(modes))


def check(trial: Trial) -> None:
    backward = Backward.of(trial, trial.baseline("result", trial.call()))
    if not backward.incoming or any(spec.dtype is not spec.dtype.widest for spec in backward.incoming.values()):
        raise Skipped("the result takes no gradient in double precision")
    define_line(backward, "result", bind_directions(trial))
    outer, *inner = _MODES[trial.setup["mode"]]
    for name in dict.fromkeys([outer, *inner]):
        trial.do(_OPERATORS[name], name)
    trial.do(f"at = lambda t: torch.tensor(t, dtype=torch.float64, device={trial.device!r})", "at")
    lower = "".join(f"{name}(" for name in inner) + "f" + ")" * len(inner)
    trial.do(f"lower = lambda t: {lower}(at(t))", "lower")
    trial.baseline("derivative", f"{outer}({lower})(at(0.0))", trial.setup["mode"])
    matches_differences(trial, "derivative", "lower", f"the {trial.setup['mode']} derivative")


LAW = Law(
    "second_order",
    check,
    lambda op, has: "backward" in has.features,
    prepare,
    dtypes=(float64, complex128),
    style=lambda style: style.calm.small,
    cost=4,
)
