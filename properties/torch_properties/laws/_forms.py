"""The other spellings of a call: as a method, in place, and on dual tensors."""

from dataclasses import replace

from torch_strategies.case import Case, TensorSpec
from torch_strategies.entry import Op

from ._trial import Trial


def self_name(op: Op, case: Case) -> str | None:
    """The argument that a method is called on, if it is a tensor."""
    name = op.self_argument or next(iter(case.args), "")
    return name if isinstance(case.args.get(name), TensorSpec) else None


def self_first(op: Op, case: Case) -> Case:
    name = self_name(op, case)
    return replace(case, args={name: case.args[name]} | case.args) if name else case


def method_of(function: str) -> str | None:
    """`.add` for `torch.add`. Functions in other namespaces are no methods, even if one has the same name."""
    namespace, _, name = function.rpartition(".")
    return f".{name}" if namespace == "torch" else None


def in_place_forms(op: Op, case: Case) -> dict[str, tuple[Case, str]]:
    """Each way in which the op may work in place: the case and function to call, by the feature that says it does."""
    if op.kind == "module":
        return {"inplace_flag": (replace(case, init=case.init | {"inplace": True}), "")}
    forms = {"inplace_function": (case, f"{op.name}_"), "inplace_flag": (case.options(inplace=True), "")}
    if method := method_of(op.name):
        forms["inplace"] = (self_first(op, case), f"{method}_")
    return forms if not op.template and not op.name.startswith("torch.Tensor.") else {}


def has_tangent(trial: Trial) -> bool:
    """Whether forward mode reaches the result. A custom op with no rule drops the tangent in silence."""
    ad = trial.value("torch").autograd.forward_ad
    duals = {
        name: f"torch.autograd.forward_ad.make_dual({name}, torch.ones_like({name}))" for name in trial.setup["grad"]
    }
    with ad.dual_level():
        parts = trial.leaves(trial.run("result", trial.call(duals), "forward mode"))
        return any(leaf.is_tensor and ad.unpack_dual(leaf.value).tangent is not None for leaf in parts)
