"""Transformers, their two stacks and their layers."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..case import OMIT, Built, Case, Named, args, without_omitted
from ..draw import Draw
from ..dtype import FLOATS, Array, DType, bool_, float64
from ..entry import Batch, Generator
from ..ops._attention import (
    MULTI_HEAD,
    additive,
    attention_mask,
    finite_if_masked,
    has_blind_query,
    head_sizes,
    mask_form,
    mostly_served,
    multi_head,
    padding_mask,
    projections,
    samples_along,
    sequence,
    value_traits,
)
from ..ops._dense import (
    dense_state,
    dropout_rate,
    drops_at_random,
    layer_options,
    linear,
    part,
    prefixed,
    random_has_no_reference,
)
from ..ops._reduction import has_constant_row
from ..source import literal
from ._module import built, module
from ._stack import ACTIVATION_MODULES, activate, layer_norm, norm_state

_ACTIVATIONS = ("relu", "gelu", "gelu", Named("torch.nn.functional.gelu"), Named("torch.nn.functional.silu"))
_ENCODER, _DECODER = ("self_attn",), ("self_attn", "multihead_attn")


class _Plan(NamedTuple):
    """The choices that all parts of one model and its call must agree on."""

    draw: Draw
    layer: dict[str, Any]
    samples: tuple[int, ...]
    form: str

    def sequence(self, steps: int) -> Any:
        return sequence(self.draw, self.samples, steps, self.layer["d_model"], "batch_first" in self.layer)

    def masks(self, name: str, queries: int, keys: int, mask: str = "", hint: str = "") -> dict[str, Any]:
        """The three arguments that mask the sequence `name`. The modules differ in what they call two of them."""
        heads = math.prod(self.samples) * self.layer["nhead"]
        given, is_causal = attention_mask(self.draw, heads, queries, keys, self.form)
        padding = padding_mask(self.draw, self.samples, keys, self.form)
        return {
            mask or f"{name}_mask": given,
            f"{name}_key_padding_mask": padding,
            hint or f"{name}_is_causal": is_causal,
        }

    def layer_state(self, attentions: tuple[str, ...]) -> dict[str, Any]:
        draw, width, inner, bias = (
            self.draw,
            self.layer["d_model"],
            self.layer["dim_feedforward"],
            self.layer.get("bias"),
        )
        parts = {name: projections(draw, width, bias) for name in attentions}
        parts |= {"linear1": dense_state(draw, width, inner, bias), "linear2": dense_state(draw, inner, width, bias)}
        parts |= {f"norm{index + 1}": norm_state(draw, width, bias) for index in range(len(attentions) + 1)}
        return {key: spec for name, state in parts.items() for key, spec in prefixed(name, state).items()}

    def stack_state(self, attentions: tuple[str, ...], layers: int, normed: bool) -> dict[str, Any]:
        state = prefixed("norm", norm_state(self.draw, self.layer["d_model"], self.layer.get("bias"))) if normed else {}
        for index in range(layers):
            state |= prefixed(f"layers.{index}", self.layer_state(attentions))
        return state

    def stack(self, kind: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """The constructor arguments and state of an "Encoder" or a "Decoder"."""
        layers, normed = self.draw.choice([1, 2, 2]), self.draw.flag()
        norm = Built("torch.nn.LayerNorm", (self.layer["d_model"],), {"bias": "bias" not in self.layer})
        init = {
            f"{kind.lower()}_layer": Built(f"torch.nn.Transformer{kind}Layer", (), self.layer),
            "num_layers": layers,
            "norm": norm if normed else OMIT,
            "enable_nested_tensor": self.draw.maybe(False, 0.25) if kind == "Encoder" else OMIT,
        }
        return without_omitted(init), self.stack_state(_ENCODER if kind == "Encoder" else _DECODER, layers, normed)


def _plan(draw: Draw) -> _Plan:
    """The inference fast path needs batches first, a bias and relu or gelu, so each of those is the common choice."""
    width, heads = head_sizes(draw)
    layer = {
        "d_model": width,
        "nhead": heads,
        "dim_feedforward": draw.integer(1, 2 * width),
        "dropout": dropout_rate(draw),
        "activation": draw.maybe(draw.choice(_ACTIVATIONS + ACTIVATION_MODULES), 0.6),
        "layer_norm_eps": draw.maybe(draw.choice([1e-3, 0.5]), 0.3),
        "batch_first": draw.maybe(True, 0.8),
        "norm_first": draw.maybe(True, 0.35),
        "bias": draw.maybe(False, 0.15),
    }
    return _Plan(draw, without_omitted(layer), () if draw.flag(0.12) else (draw.size(high=9),), mask_form(draw))


def _encoding(plan: _Plan, mask: str) -> Case:
    steps = plan.draw.size(high=33)
    return args(src=plan.sequence(steps)).options(**plan.masks("src", steps, steps, mask, "is_causal"))


def _decoding(plan: _Plan) -> Case:
    steps, recalled = plan.draw.size(high=33), plan.draw.size(high=33)
    call = args(tgt=plan.sequence(steps), memory=plan.sequence(recalled))
    return call.options(**plan.masks("tgt", steps, steps), **plan.masks("memory", steps, recalled))


def _encoder_layer(plan: _Plan) -> Case:
    return built(plan.draw, _encoding(plan, "src_mask"), plan.layer, plan.layer_state(_ENCODER))


def _decoder_layer(plan: _Plan) -> Case:
    return built(plan.draw, _decoding(plan), plan.layer, plan.layer_state(_DECODER))


def _encoder(plan: _Plan) -> Case:
    call, (init, state) = _encoding(plan, "mask"), plan.stack("Encoder")
    padding = call.tensors.get("src_key_padding_mask")
    # Without the check, the caller vouches that padding only follows the steps.
    trailing = padding is None or np.array_equal(np.sort(padding.array != 0), padding.array != 0)
    return built(plan.draw, call, init | {"mask_check": plan.draw.maybe(False, 0.3) if trailing else OMIT}, state)


def _decoder(plan: _Plan) -> Case:
    return built(plan.draw, _decoding(plan), *plan.stack("Decoder"))


def _transformer(plan: _Plan) -> Case:
    draw, init = plan.draw, dict(plan.layer)
    state: dict[str, Any] = {}
    for kind, attentions in (("Encoder", _ENCODER), ("Decoder", _DECODER)):
        name = kind.lower()
        if draw.flag(0.15):
            options, stack = plan.stack(kind)
            init[f"custom_{name}"] = Built(f"torch.nn.Transformer{kind}", (), options)
        else:
            layers = init[f"num_{name}_layers"] = draw.choice([1, 1, 2])
            stack = plan.stack_state(attentions, layers, normed=True)
        state |= prefixed(name, stack)
    recalled, steps = draw.size(high=17), draw.size(high=17)
    masks = (
        plan.masks("src", recalled, recalled) | plan.masks("tgt", steps, steps) | plan.masks("memory", steps, recalled)
    )
    if masks["src_key_padding_mask"] is not OMIT:
        # With nested tensors the encoder computes nothing at padded steps, so the decoder must not look there.
        masks["memory_key_padding_mask"] = masks["src_key_padding_mask"]
    return built(draw, args(src=plan.sequence(recalled), tgt=plan.sequence(steps)).options(**masks), init, state)


def _planned(generate: Callable[[_Plan], Case]) -> Generator:
    return lambda draw: finite_if_masked(mostly_served(draw, generate(_plan(draw))))


def _run_layer(
    layer: Mapping[str, Any], state: Mapping[str, Array], training: bool, x: Array, *memory: Array, **masks: Any
) -> Array:
    """An encoder layer, or with `memory` a decoder layer. Steps lie along the last dim but one."""

    def attend(name: str, sequence: str, x: Array) -> Array:
        source = memory[0] if sequence == "memory" else x
        given = masks.get(f"{sequence}_mask"), masks.get(f"{sequence}_key_padding_mask")
        return multi_head((x, source, source), part(name, state), layer["nhead"], *given)[0]

    def feed_forward(x: Array) -> Any:
        inner = activate(layer.get("activation", "relu"), linear(x, **part("linear1", state)))
        return linear(inner, **part("linear2", state))

    blocks: list[Callable[[Array], Array]] = [partial(attend, "self_attn", "tgt" if memory else "src")]
    blocks += [partial(attend, "multihead_attn", "memory")] * len(memory) + [feed_forward]
    kept = not (training and layer["dropout"] == 1)
    for index, block in enumerate(blocks, 1):
        norm = partial(
            layer_norm,
            state=part(f"norm{index}", state),
            precision=layer["precision"],
            eps=layer.get("layer_norm_eps", 1e-5),
        )
        x = x + kept * block(norm(x)) if layer.get("norm_first") else norm(x + kept * block(x))
    return x


def _run_stack(
    layer: Mapping[str, Any], state: Mapping[str, Array], training: bool, x: Array, *memory: Array, **masks: Any
) -> Any:
    for index in sorted({key.partition(".")[0] for key in part("layers", state)}):
        x = _run_layer(layer, part(f"layers.{index}", state), training, x, *memory, **masks)
    return (
        layer_norm(x, part("norm", state), layer["precision"], layer.get("final_eps", 1e-5))
        if "norm.weight" in state
        else x
    )


def _run_encoder(layer: Mapping[str, Any], state: Mapping[str, Array], training: bool, x: Array, **masks: Any) -> Any:
    padding = masks.get("src_key_padding_mask")
    output = _run_stack(layer, state, training, x, src_mask=masks.get("mask"), src_key_padding_mask=padding)
    return output if padding is None else np.where(additive(padding)[..., None] == -np.inf, 0, output)


def _run_transformer(
    layer: Mapping[str, Any], state: Mapping[str, Array], training: bool, src: Array, tgt: Array, **masks: Any
) -> Any:
    def run(name: str, *sequences: Array) -> Any:
        eps = 1e-5 if f"custom_{name}" in layer else layer.get("layer_norm_eps", 1e-5)
        return _run_stack({**layer, "final_eps": eps}, part(name, state), training, *sequences, **masks)

    return run("decoder", tgt, run("encoder", src))


def _reference(run: Callable[..., Array]) -> Callable[..., Any]:
    def reference(m: Any, *sequences: Array, precision: DType, **masks: Any) -> Array:
        layer = {**layer_options(m.init), "precision": precision}
        steps = -2 if layer.get("batch_first") else 0
        return run(layer, m.state, m.training, *(x.swapaxes(steps, -2) for x in sequences), **masks).swapaxes(steps, -2)

    return reference


def _without_padded_steps(case: Case) -> str:
    """With nested tensors the encoder computes nothing at padded steps."""
    padding = case.tensors.get("src_key_padding_mask")
    if padding is None:
        return ""
    padded = "{src_key_padding_mask}" + ".isneginf()" * (padding.dtype is not bool_)
    return f"r.masked_fill({padded}{'' if layer_options(case.init).get('batch_first') else '.t()'}[..., None], 0)"


def _samples(case: Case) -> Batch | None:
    dim = 0 if layer_options(case.init).get("batch_first") else 1
    return samples_along(case, dim, dim, *case.args)


def _traits(case: Case) -> dict[str, Any]:
    """`fused` says that self-attention meets the conditions of the inference fast path, gradients aside."""
    layer = layer_options(case.init)
    heads, activation = layer["nhead"], layer.get("activation")
    batched = next(iter(case.args.values())).ndim == 3 and layer.get("batch_first", False)
    self_masks = [("mask", "src_key_padding_mask")]
    self_masks += [(f"{name}_mask", f"{name}_key_padding_mask") for name in ("src", "tgt")]
    encoder_masks = [case.tensors.get(name) for name in ("mask", "src_mask", "src_key_padding_mask")]
    return value_traits(case) | {
        "fused": batched and not case.training and heads % 2 == 0 and layer.get("bias", True),
        "activation_module": literal(activation) if isinstance(activation, Built) else None,
        "blind_query": any(has_blind_query(case, *names, heads) for names in self_masks),
        "finite_src_mask": any(
            mask.dtype.inexact and np.isfinite(mask.array[mask.array != 0]).any() for mask in encoder_masks if mask
        ),
    }


def _exempt_when(law: str, case: Case) -> str | None:
    if case.setup.get("route") == "constructor" and case.init.keys() & {"custom_encoder", "custom_decoder"}:
        return "device= and dtype= are for the parts that the constructor makes"
    steps = next(iter(case.tensors.values()))
    if law == "gradient" and case.dtype is not float64 and has_constant_row(steps.array):
        return "each layer norm multiplies the rounding error of a constant row by 1 / sqrt(eps)"
    return random_has_no_reference(law, case)


for _name, _inputs, _run, _cost in (
    ("EncoderLayer", _encoder_layer, _run_layer, 3),
    ("DecoderLayer", _decoder_layer, _run_layer, 5),
    ("Encoder", _encoder, _run_encoder, 6),
    ("Decoder", _decoder, _run_stack, 8),
    ("", _transformer, _run_transformer, 10),
):
    module(
        f"torch.nn.Transformer{_name}",
        _planned(_inputs),
        reference=_reference(_run),
        observe=_without_padded_steps if _name == "Encoder" else "",
        # Layer normalisation makes values of order one, whatever the scale of the result.
        accuracy=MULTI_HEAD.but(floor=1),
        dtypes=FLOATS,
        batch=_samples,
        cost=_cost,
        traits=_traits,
        refusals={
            "ExpandedWeights to have batch size matching": "the ExpandedWeights rule of layer_norm wants batches first"
        },
        random=drops_at_random,
        exempt_when=_exempt_when,
    )
