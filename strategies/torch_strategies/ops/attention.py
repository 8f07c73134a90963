"""Attention as functions."""

import math
from typing import Any

import numpy as np

from ..accuracy import NORMWISE
from ..case import OMIT, Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import FLOATS, Array
from ..entry import Batch, leading
from ._attention import (
    MASKS,
    MULTI_HEAD,
    additive,
    attended_samples,
    attention_options,
    attention_traits,
    attention_weights,
    finite_if_masked,
    future,
    head_sizes,
    mask_form,
    multi_head,
    projections,
    reported,
    score_mask,
    sequence,
    value_traits,
)
from ._dense import dropout_rate, drops_at_random, parameter, random_has_no_reference


def _dot_product(draw: Draw) -> Case:
    # The fused kernels take four dims and equal widths, and work through both sequences in blocks.
    sizes = {name: draw.size(int(name == "width"), 600) for name in draw.choice(_SIZE_ORDERS)}
    width, keys, queries = sizes["width"], sizes["keys"], sizes["queries"]
    rank = draw.choice([2, 2, 2, 2, 1, 3, 0])
    outer = draw.shape(rank, rank, high=9)
    groups = draw.choice([2, 1, 3]) if outer and outer[-1] and draw.flag(0.2) else 0
    query_outer = (*outer[:-1], outer[-1] * groups) if groups else outer
    case = args(
        query=draw.tensor((*query_outer, queries, width)),
        key=draw.tensor((*outer, keys, width)),
        value=draw.tensor((*outer, keys, draw.size(high=65) if draw.flag(0.2) else width)),
    )
    if draw.flag(0.5):
        scores = (*query_outer, queries, keys)
        shape = draw.broadcastable(scores, 0.6) or (1,)
        case = case.options(attn_mask=score_mask(draw, shape, mask_form(draw), marks_hidden=False))
    else:
        case = case.options(is_causal=draw.option(True))
    scale = draw.maybe(draw.choice([1.0, 0.25, 2.0, -0.5, 0.0]), 0.3)
    return finite_if_masked(
        case.options(dropout_p=dropout_rate(draw) or OMIT, scale=scale, enable_gqa=bool(groups) or OMIT)
    )


_SIZE_ORDERS = (("width", "keys", "queries"), ("keys", "queries", "width"), ("queries", "keys", "width"))


def _dot_product_reference(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if enable_gqa:
        key, value = (np.repeat(x, query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    if is_causal:
        attn_mask = ~future(query.shape[-2], key.shape[-2])
    scores = query @ key.swapaxes(-1, -2) * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    # Here, unlike in the modules, True marks a key that is seen.
    scores += additive(~attn_mask if attn_mask is not None and attn_mask.dtype == bool else attn_mask)
    return attention_weights(scores) * (1 - dropout_p) @ value


def _dot_product_samples(case: Case) -> Batch | None:
    query, mask = case.tensors["query"], case.tensors.get("attn_mask")
    own_mask = mask is not None and mask.ndim == query.ndim
    return leading("query", "key", "value", *["attn_mask"] * own_mask, min_rank=3 + ("enable_gqa" in case.kwargs))(case)


def _multi_head(draw: Draw) -> Case:
    (width, heads), keys, queries = head_sizes(draw), draw.size(high=65), draw.size(high=65)
    samples = () if draw.flag(0.2) else (draw.size(high=17),)
    separate = (draw.size(high=17), draw.size(high=17)) if draw.flag(0.3) else ()
    state = {
        name: None if spec is OMIT else spec
        for name, spec in projections(draw, width, draw.flag(0.7), separate).items()
    }
    extra = draw.choice(["", "", "bias", "static"])
    key_width, value_width = separate or (width, width)
    case = args(
        query=sequence(draw, samples, queries, width, False),
        key=sequence(draw, samples, keys, key_width, False),
        value=sequence(draw, samples, keys, value_width, False),
        embed_dim_to_check=width,
        num_heads=heads,
        in_proj_weight=state.pop("in_proj_weight", None),
        in_proj_bias=state.pop("in_proj_bias"),
        bias_k=parameter(draw, 1, 1, width) if extra == "bias" else None,
        bias_v=parameter(draw, 1, 1, width) if extra == "bias" else None,
        add_zero_attn=draw.flag(0.2),
        dropout_p=dropout_rate(draw),
        out_proj_weight=state.pop("out_proj.weight"),
        out_proj_bias=state.pop("out_proj.bias"),
    ).options(training=draw.option(False), use_separate_proj_weight=bool(separate) or OMIT, **state)
    if extra == "static":
        shape = (math.prod(samples) * heads, keys, width // heads)
        case = case.options(static_k=draw.maybe(draw.tensor(shape), 0.8), static_v=draw.maybe(draw.tensor(shape), 0.8))
    return finite_if_masked(case.options(**attention_options(draw, samples, heads, queries, keys)))


def _multi_head_reference(
    query: Array, key: Array, value: Array, _: int, heads: int, *rest: Any, **options: Any
) -> Any:
    names = (
        "in_proj_weight",
        "in_proj_bias",
        "bias_k",
        "bias_v",
        "zero",
        "dropout",
        "out_proj.weight",
        "out_proj.bias",
    )
    given = dict(zip(names, rest, strict=True)) | options
    output, weights = multi_head(
        (query.swapaxes(0, -2), key.swapaxes(0, -2), value.swapaxes(0, -2)),
        given,
        heads,
        given.get("attn_mask"),
        given.get("key_padding_mask"),
        add_zero_attn=given["zero"],
        dropped=given["dropout"] == 1 and given.get("training", True),
        static=(given.get("static_k"), given.get("static_v")),
    )
    return output.swapaxes(0, -2), reported(weights, **options)


op(
    "torch.nn.functional.scaled_dot_product_attention",
    _dot_product,
    reference=_dot_product_reference,
    accuracy=NORMWISE.but(masks=MASKS),
    dtypes=FLOATS,
    batch=_dot_product_samples,
    traits=value_traits,
    cost=2,
    random=drops_at_random,
    exempt_when=random_has_no_reference,
)
op(
    "torch.nn.functional.multi_head_attention_forward",
    _multi_head,
    reference=_multi_head_reference,
    accuracy=MULTI_HEAD,
    dtypes=FLOATS,
    batch=attended_samples,
    traits=attention_traits,
    cost=3,
    random=drops_at_random,
    exempt_when=random_has_no_reference,
)
