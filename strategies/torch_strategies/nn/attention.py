"""Multi-head attention."""

from typing import Any

from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import FLOATS, Array
from ..ops._attention import (
    MULTI_HEAD,
    attended_samples,
    attention_options,
    attention_traits,
    finite_if_masked,
    head_sizes,
    mostly_served,
    multi_head,
    projections,
    reported,
    sequence,
)
from ..ops._dense import dropout_rate, drops_at_random, parameter, random_has_no_reference
from ._module import built, module


def _inputs(draw: Draw) -> Case:
    """A key or value that is left out is the very tensor before it, which selects other code."""
    (width, heads), queries = head_sizes(draw), draw.size(high=65)
    distinct = draw.choice([1, 1, 2, 3, 3])
    keys = queries if distinct == 1 else draw.size(high=65)
    samples, batch_first = () if draw.flag(0.15) else (draw.size(high=17),), draw.flag(0.7)
    key_width = draw.size(1, 17) if distinct > 1 and draw.flag(0.3) else width
    value_width = draw.size(1, 17) if distinct > 2 and draw.flag(0.3) else key_width
    separate = () if key_width == value_width == width else (key_width, value_width)
    bias, extra_key = draw.maybe(False, 0.2), draw.flag(0.15)
    state = projections(draw, width, bias, separate)
    if extra_key:
        state |= {"bias_k": parameter(draw, 1, 1, width), "bias_v": parameter(draw, 1, 1, width)}
    call = args(
        query=sequence(draw, samples, queries, width, batch_first),
        key=sequence(draw, samples, keys, key_width, batch_first) if distinct > 1 else OMIT,
        value=sequence(draw, samples, keys, value_width, batch_first) if distinct > 2 else OMIT,
    ).options(**attention_options(draw, samples, heads, queries, keys))
    init = {
        "embed_dim": width,
        "num_heads": heads,
        "dropout": dropout_rate(draw) or OMIT,
        "bias": bias,
        "add_bias_kv": extra_key or OMIT,
        "add_zero_attn": draw.maybe(True, 0.15),
        "kdim": key_width if separate else OMIT,
        "vdim": value_width if separate else OMIT,
        "batch_first": batch_first or OMIT,
    }
    return finite_if_masked(mostly_served(draw, built(draw, call, init, state)))


def _call(case: Case) -> str:
    repeats = 3 - len(case.args)
    return f"(lambda *x, **options: {{module}}(*x{', x[-1]' * repeats}, **options))({{arguments}})" if repeats else ""


def _reference(m: Any, *given: Array, **options: Any) -> Any:
    steps = -2 if m.init.get("batch_first") else 0
    query, key, value = (x.swapaxes(steps, -2) for x in (*given, given[-1], given[-1])[:3])
    output, weights = multi_head(
        (query, key, value),
        m.state,
        m.init["num_heads"],
        options.get("attn_mask"),
        options.get("key_padding_mask"),
        add_zero_attn=m.init.get("add_zero_attn", False),
        dropped=m.training and m.init.get("dropout") == 1,
    )
    return output.swapaxes(steps, -2), reported(weights, **options)


module(
    "torch.nn.MultiheadAttention",
    _inputs,
    reference=_reference,
    template=_call,
    accuracy=MULTI_HEAD,
    dtypes=FLOATS,
    batch=attended_samples,
    traits=attention_traits,
    cost=3,
    random=drops_at_random,
    exempt_when=random_has_no_reference,
)
