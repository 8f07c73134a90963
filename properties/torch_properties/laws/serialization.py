"""A module gives the same output after pickle, deepcopy, state_dict and torch.save round trips, and has a repr."""

from torch_strategies.dtype import INEXACT
from torch_strategies.source import module_source

from ._agree import agree
from ._law import Law
from ._loaded import call_on, is_module, load_state
from ._paths import with_setup
from ._trial import Trial

_ROUND_TRIPS = {
    "deepcopy": "import copy\ntwin = copy.deepcopy(module)",
    "pickle": "import pickle\ntwin = pickle.loads(pickle.dumps(module))",
    "state_dict": "twin = {new}.train(module.training).to({dtype})\ntwin.load_state_dict(module.state_dict())",
    "torch.save": "import io\ntorch.save(module, file := io.BytesIO())\nfile.seek(0)\ntwin = torch.load(file, weights_only=False)",
}


def check(trial: Trial) -> None:
    load_state(trial)
    case, trip = trial.case, trial.setup["trip"]
    stored = [spec.dtype for spec in case.state.values() if spec.dtype.inexact]
    where = f"{trial.device!r}, {stored[0]}" if stored else repr(trial.device)
    expected = trial.baseline("expected", call_on(trial))
    trial.do(_ROUND_TRIPS[trip].format(new=module_source(trial.op, case), dtype=where), "twin", check=trip)
    trial.run("text", "repr(twin)", "repr")
    trial.require("twin.training == module.training", "mode", f"the mode is lost by {trip}")
    agree(
        trial, trial.run("got", call_on(trial, "twin"), f"the call after {trip}"), expected, f"the output after {trip}"
    )


LAW = Law(
    "serialization",
    check,
    is_module,
    lambda draw, target, case: with_setup(case, trip=draw.source.pick(list(_ROUND_TRIPS), "option")),
    dtypes=INEXACT,
    style=lambda style: style.calm.small,
    cost=4,
)
