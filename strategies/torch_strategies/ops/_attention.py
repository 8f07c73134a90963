"""What attention shares: masks of every kind, and the definitions of one head and of many."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..accuracy import NORMWISE
from ..case import OMIT, Case, TensorSpec
from ..draw import Draw
from ..dtype import Array, bool_
from ..entry import Batch
from ..value import FINITE, Range
from ._dense import dense_state, layer_options, linear, parameter, part, prefixed

MASKS: tuple[str, ...] = ("attn_mask", "key_padding_mask", "mask")
MASKS += tuple(f"{name}_{kind}" for name in ("src", "tgt", "memory") for kind in ("mask", "key_padding_mask"))
# A score is the product of two projections. Each stage rounds to the dtype.
MULTI_HEAD = NORMWISE.but(degree=4, stepwise=True, masks=MASKS)
_FORMS = ("bool", "bool", "bool", "additive", "additive", "finite", "finite")


def _mask(draw: Draw, hidden: Array, form: str, marks_hidden: bool = True) -> TensorSpec:
    """A mask that hides the keys in `hidden`: as bools, as 0 and -inf, or by adding finite numbers."""
    if form == "bool":
        return draw.literal(hidden == marks_hidden, bool_)
    if form == "additive":
        return draw.literal(np.where(hidden, -np.inf, 0), constant=True)
    if draw.flag(0.3):
        return draw.literal(np.where(hidden, draw.choice([-1e4, -100.0]), 0), constant=True)
    return draw.tensor(hidden.shape, within=Range(-30, 30), typical=Range(), calm=True)


def mask_form(draw: Draw) -> str:
    """One form serves all masks of a call, because mixing bool and float masks is deprecated."""
    return draw.choice(_FORMS)


def _scattered(draw: Draw, shape: tuple[int, ...]) -> Array:
    """Some keys of each row, and now and then a whole row."""
    hidden = np.asarray(draw.permutation(shape) > draw.permutation(shape)[..., :1])
    if hidden.size and draw.flag(0.3):
        hidden.reshape(-1, shape[-1])[draw.integer(0, hidden.size // shape[-1] - 1)] = True
    return hidden


def future(queries: int, keys: int) -> Array:
    return np.asarray(np.arange(keys) > np.arange(queries)[:, None])


def score_mask(draw: Draw, shape: tuple[int, ...], form: str, marks_hidden: bool = True) -> TensorSpec:
    return _mask(draw, _scattered(draw, shape), form, marks_hidden)


def attention_mask(draw: Draw, heads: int, queries: int, keys: int, form: str) -> tuple[Any, Any]:
    """An attn_mask for `heads` heads in all samples together, and the is_causal hint that is true of it."""
    kind = draw.choice(["none", "none", "shared", "shared", "each head", "causal"])
    if kind == "none":
        return OMIT, OMIT
    if kind == "causal":
        return _mask(draw, future(queries, keys), "bool" if form == "bool" else "additive"), draw.option(True, False)
    return score_mask(draw, (queries, keys) if kind == "shared" else (heads, queries, keys), form), draw.maybe(
        False, 0.1
    )


def padding_mask(draw: Draw, samples: tuple[int, ...], keys: int, form: str, chance: float = 0.4) -> Any:
    """Mostly, each sample's padding follows its keys."""
    if not draw.flag(chance):
        return OMIT
    hidden = _scattered(draw, (*samples, keys))
    return _mask(draw, hidden if draw.flag(0.3) else np.sort(hidden), form)


def finite_if_masked(case: Case) -> Case:
    """A fused kernel may skip a hidden key or weight it by zero, so it is unspecified whether NaN there spreads."""
    if not any(name in MASKS or name == "is_causal" for name in case.kwargs):
        return case
    return case.map_tensors(lambda name, spec: spec if name in MASKS else replace(spec, within=FINITE))


def additive(mask: Array | None) -> Any:
    """What a mask adds to the scores, where True marks a hidden key."""
    return 0.0 if mask is None else np.where(mask, -np.inf, 0) if mask.dtype == bool else mask


def attention_weights(scores: Array) -> Array:
    """The softmax, in which a query that sees no key attends to nothing."""
    top = scores.max(-1, keepdims=True, initial=-np.inf)
    powers = np.exp(scores - np.where(top == -np.inf, 0, top))
    return np.asarray(powers / np.where(top == -np.inf, 1, powers.sum(-1, keepdims=True)))


def head_sizes(draw: Draw) -> tuple[int, int]:
    """The embedding's width and the number of heads. The inference fast paths need an even number."""
    heads = draw.choice([2, 2, 2, 4, 1, 3])
    return heads * draw.size(1, 17 if heads < 3 else 9), heads


def mostly_served(draw: Draw, case: Case) -> Case:
    """Without dropout, the mode only says whether the fast path may run, so eval mode is made the common one."""
    return case if layer_options(case.init).get("dropout") or draw.flag(0.3) else replace(case, training=False)


def sequence(draw: Draw, samples: tuple[int, ...], steps: int, width: int, batch_first: bool) -> TensorSpec:
    return draw.tensor((*samples, steps, width) if batch_first else (steps, *samples, width))


def projections(draw: Draw, width: int, bias: Any, separate: tuple[int, ...] = ()) -> dict[str, Any]:
    """MultiheadAttention's parameters. `separate` has the widths of key and value, if each has its own weight."""
    if separate:
        sizes = zip("qkv", (width, *separate), strict=True)
        state = {f"{name}_proj_weight": parameter(draw, width, size) for name, size in sizes}
    else:
        state = {"in_proj_weight": parameter(draw, 3 * width, width)}
    state["in_proj_bias"] = OMIT if bias is False else parameter(draw, 3 * width)
    return state | prefixed("out_proj", dense_state(draw, width, width, bias))


def multi_head(
    inputs: tuple[Array, Array, Array],
    state: Mapping[str, Any],
    heads: int,
    attn_mask: Array | None = None,
    key_padding_mask: Array | None = None,
    *,
    add_zero_attn: bool = False,
    dropped: bool = False,
    static: tuple[Array | None, Array | None] = (None, None),
) -> tuple[Array, Array]:
    """The output and each head's weights, for a query, key and value whose last two dims are steps and features."""
    samples, width = inputs[0].shape[:-2], inputs[0].shape[-1]

    def split(x: Array) -> Array:
        return x.reshape(*x.shape[:-1], heads, width // heads).swapaxes(-2, -3)

    def per_head(x: Array) -> Array:
        return x.reshape(*samples, heads, *x.shape[1:])

    def extended(x: Array, step: Array) -> Array:
        return np.concatenate([x, np.broadcast_to(split(step.reshape(1, width)), (*x.shape[:-2], 1, x.shape[-1]))], -2)

    joint, bias = state.get("in_proj_weight"), state.get("in_proj_bias")
    matrices = [state[f"{name}_proj_weight"] for name in "qkv"] if joint is None else joint.reshape(3, width, width)
    biases = [None] * 3 if bias is None else bias.reshape(3, width)
    q, k, v = map(split, map(linear, inputs, matrices, biases))
    k, v = (own if given is None else per_head(given) for own, given in zip((k, v), static, strict=True))
    keys = k.shape[-2]
    if state.get("bias_k") is not None:
        k, v = extended(k, state["bias_k"]), extended(v, state["bias_v"])
    if add_zero_attn:
        k, v = extended(k, np.zeros(width)), extended(v, np.zeros(width))
    scores = q @ k.swapaxes(-1, -2) / math.sqrt(width // heads)
    if attn_mask is not None:
        scores[..., :keys] += additive(per_head(attn_mask) if attn_mask.ndim == 3 else attn_mask)
    if key_padding_mask is not None:
        scores[..., :keys] += additive(key_padding_mask[..., None, None, :])
    weights = attention_weights(scores) * (not dropped)
    return linear((weights @ v).swapaxes(-2, -3).reshape(inputs[0].shape), **part("out_proj", state)), weights


def reported(weights: Array, need_weights: bool = True, average_attn_weights: bool = True, **_: Any) -> Any:
    return None if not need_weights else weights.mean(-3) if average_attn_weights else weights


def attention_options(draw: Draw, samples: tuple[int, ...], heads: int, queries: int, keys: int) -> dict[str, Any]:
    """The keyword arguments that MultiheadAttention shares with its functional form."""
    form = mask_form(draw)
    mask, is_causal = attention_mask(draw, math.prod(samples) * heads, queries, keys, form)
    return {
        "key_padding_mask": padding_mask(draw, samples, keys, form),
        "need_weights": draw.option(False),
        "attn_mask": mask,
        "average_attn_weights": draw.option(False),
        "is_causal": is_causal,
    }


def has_blind_query(case: Case, mask: str, padding: str, heads: int) -> bool:
    """Whether the two masks together hide every key from some query."""
    given, padded = (additive(case.tensors[name].array) if name in case.tensors else None for name in (mask, padding))
    if given is not None and padded is not None:
        given = given.reshape(-1, heads, *given.shape[1:]) if given.ndim == 3 else given
        given = given + padded[..., None, None, :]
    total = padded if given is None else given
    return total is not None and bool((total == -np.inf).all(-1).any())


def value_traits(case: Case) -> dict[str, Any]:
    """Values that are not finite, masks aside, can turn a query's scores to NaN, or all of them to -inf."""
    return {
        "nonfinite": any(not np.isfinite(spec.array).all() for name, spec in case.tensors.items() if name not in MASKS)
    }


def attention_traits(case: Case) -> dict[str, Any]:
    heads = (case.init | case.args)["num_heads"]
    return {"blind_query": has_blind_query(case, "attn_mask", "key_padding_mask", heads)} | value_traits(case)


def samples_along(case: Case, dim: int, out: int | tuple[int, ...], *sequences: str) -> Batch | None:
    """Samples lie along `dim` of the sequences. A tensor with a part for each head of each sample ties them."""
    masks = {name: spec for name, spec in case.tensors.items() if name.endswith(("mask", "static_k", "static_v"))}
    if case.tensors[sequences[0]].ndim < 3 or any(spec.ndim == 3 for spec in masks.values()):
        return None
    dims = {name: dim for name in sequences if name in case.tensors}
    return Batch(dims | {name: 0 for name in masks if name.endswith("padding_mask")}, out, optional=True)


def attended_samples(case: Case) -> Batch | None:
    dim = 0 if case.init.get("batch_first") else 1
    return samples_along(case, dim, (dim, 0) if case.kwargs.get("need_weights", True) else dim, "query", "key", "value")
