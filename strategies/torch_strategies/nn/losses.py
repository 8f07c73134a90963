"""Loss and distance modules."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..case import OMIT, Case, args
from ..catalog import leave_out, registered
from ..draw import Draw
from ..dtype import FLOATS, Array
from ..ops._layers import F, log_softmax
from ..ops._loss import FORMULA, chunked_limits
from ._functional import wrapping
from ._module import built, module

_PAIR = ("input", "target")
_TWO_INPUTS = ("input1", "input2", "target")
_TRIPLET = ("anchor", "positive", "negative")


def _function_reference(function: str) -> Any:
    return registered(F + function).reference


for _name, _function in {"L1Loss": "l1_loss", "MSELoss": "mse_loss", "HuberLoss": "huber_loss"}.items():
    wrapping(_name, _function, _PAIR, without=["weight"])
for _name, _function in {
    "BCELoss": "binary_cross_entropy",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "CrossEntropyLoss": "cross_entropy",
    "HingeEmbeddingLoss": "hinge_embedding_loss",
    "KLDivLoss": "kl_div",
    "MultiLabelMarginLoss": "multilabel_margin_loss",
    "MultiLabelSoftMarginLoss": "multilabel_soft_margin_loss",
    "MultiMarginLoss": "multi_margin_loss",
    "NLLLoss": "nll_loss",
    "PoissonNLLLoss": "poisson_nll_loss",
    "SmoothL1Loss": "smooth_l1_loss",
    "SoftMarginLoss": "soft_margin_loss",
}.items():
    wrapping(_name, _function, _PAIR, given=["weight", "pos_weight"])
wrapping("GaussianNLLLoss", "gaussian_nll_loss", (*_PAIR, "var"))
# The function is tested on any log_probs. Its gradient is right only through log_softmax, so the module is tested there.
wrapping(
    "CTCLoss",
    "ctc_loss",
    ("log_probs", "targets", "input_lengths", "target_lengths"),
    template="{module}({log_probs}.log_softmax(-1), {targets}, {input_lengths}, {target_lengths})",
    reference=lambda m, x, *rest: _function_reference("ctc_loss")(log_softmax(x, -1), *rest, **m.init),
    functional=None,
)
wrapping("CosineEmbeddingLoss", "cosine_embedding_loss", _TWO_INPUTS)
wrapping("MarginRankingLoss", "margin_ranking_loss", _TWO_INPUTS)
wrapping("TripletMarginLoss", "triplet_margin_loss", _TRIPLET)
wrapping("TripletMarginWithDistanceLoss", "triplet_margin_with_distance_loss", _TRIPLET)
wrapping("CosineSimilarity", "cosine_similarity", ("x1", "x2"))
wrapping("PairwiseDistance", "pairwise_distance", ("x1", "x2"))
leave_out("a deprecated name for NLLLoss", "torch.nn.NLLLoss2d")


def _flat_linear_inputs(draw: Draw) -> Case:
    """The module keeps its weight as a matrix, in a Linear."""
    given = dict(registered(F + "linear_cross_entropy").generate(draw).arguments)
    matrix, bias = given.pop("linear_weight"), given.pop("linear_bias", None)
    classes, *outputs, features = matrix.shape
    rows = classes * math.prod(outputs)
    linear = {
        "linear.weight": replace(matrix, shape=(rows, features)),
        "linear.bias": replace(bias, shape=(rows,)) if bias else OMIT,
    }
    sizes = {"in_features": features, "num_classes": classes, "out_features": tuple(outputs) or OMIT}
    return args(**given, **linear, **sizes, bias=bias is not None)


def _linear_limits(law: str, case: Case) -> str | None:
    if "weight" in case.init and case.setup.get("route") == "constructor":
        return "device= and dtype= are documented for the linear weight, and class weights are the caller's"
    return chunked_limits(law, case)


def _linear_cross_entropy(module: Any, x: Array, target: Array) -> Any:
    options, state = dict(module.init), dict(module.state)
    outputs = (options.pop("num_classes"), *options.pop("out_features", ()))
    matrix = state.pop("linear.weight").reshape(*outputs, options.pop("in_features"))
    bias = state.pop("linear.bias").reshape(outputs) if options.pop("bias") else 0
    return _function_reference("linear_cross_entropy")(x, matrix, target, linear_bias=bias, **options | state)


wrapping(
    "LinearCrossEntropyLoss",
    "linear_cross_entropy",
    _PAIR,
    inputs=_flat_linear_inputs,
    given=["weight"],
    functional=None,
    reference=_linear_cross_entropy,
    exempt_when=_linear_limits,
)


def _adaptive_case(draw: Draw) -> Case:
    features, divisor, bias = draw.size(1, 65), draw.option(2.0, 1.0, 1.5), draw.option(True, False)
    *cutoffs, classes = itertools.accumulate(draw.size(1) for _ in range(draw.integer(2, 4)))
    head = cutoffs[0] + len(cutoffs)
    state = {"head.weight": draw.tensor((head, features)), "head.bias": draw.tensor((head,)) if bias is True else OMIT}
    for index, (start, end) in enumerate(itertools.pairwise([*cutoffs, classes])):
        hidden = int(features // (4.0 if divisor is OMIT else divisor) ** (index + 1))
        state[f"tail.{index}.0.weight"] = draw.tensor((hidden, features))
        state[f"tail.{index}.1.weight"] = draw.tensor((end - start, hidden))
    samples = () if draw.flag(0.2) else (draw.size(),)
    call = args(input=draw.tensor((*samples, features)), target=draw.indices(samples, 0, classes))
    init = {"in_features": features, "n_classes": classes, "cutoffs": cutoffs, "div_value": divisor, "head_bias": bias}
    return built(draw, call, init, state)


def _adaptive_log_softmax(module: Any, x: Array, target: Array) -> tuple[Array, Array]:
    state, cutoffs = module.state, module.init["cutoffs"]
    head = log_softmax(x @ state["head.weight"].T + state.get("head.bias", 0), -1)
    clusters = [
        head[..., cutoffs[0] + i, None]
        + log_softmax(x @ state[f"tail.{i}.0.weight"].T @ state[f"tail.{i}.1.weight"].T, -1)
        for i in range(len(cutoffs))
    ]
    log_probs = np.concatenate([head[..., : cutoffs[0]], *clusters], -1)
    chosen = np.take_along_axis(log_probs, target[..., None], -1)[..., 0]
    return chosen, -chosen.sum() / chosen.size


module(
    "torch.nn.AdaptiveLogSoftmaxWithLoss",
    _adaptive_case,
    reference=_adaptive_log_softmax,
    accuracy=FORMULA.but(degree=3),
    dtypes=FLOATS,
    cost=4,
)
