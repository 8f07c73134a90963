"""Random samples. Each is held to its support, and to its distribution by bounds that chance breaks once in 1e13."""

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist
from typing import Any

from ..accuracy import ELEMENTWISE
from ..case import GENERATOR, Case, TensorSpec, args
from ..catalog import op
from ..draw import Draw
from ..dtype import COMPLEX, FLOATS, INEXACT, REALS, DType, float32, float64, int64
from ..entry import Generator
from ..source import literal
from ..value import FINITE, Range
from ._factory import (
    UNPINNED,
    Default,
    Promise,
    as_asked,
    dtype_of,
    followed_by,
    has_shape,
    input_dtype,
    like,
    new,
    promised,
    rarely_more,
    sized,
)

PROBABILITY, POSITIVE = Range(0, 1), Range(0, FINITE.high, nonzero=True)
_SHARES = (0.1, 0.5, 0.9)
_Z = NormalDist().inv_cdf
# The sample as float64, in which the parts of a complex one count as separate draws.
_SAMPLE = "(torch.view_as_real(r) if r.is_complex() else r).double()"


def _quantiles(quantile: Callable[[Case, float], tuple[str, str]], default: Default) -> Promise:
    """Not too many draws lie on either side of each quantile, which is given as source, with its rounding error."""

    def promise(case: Case) -> str:
        dtype, checks = dtype_of(case, default), []
        for share in _SHARES:
            value, scale = quantile(case, share)
            slack = f"({4 * dtype.eps} * {scale} + {dtype.tiny})"
            checks += [rarely_more(f"x < {value} - {slack}", share), rarely_more(f"x > {value} + {slack}", 1 - share)]
        return f"(lambda x: {' and '.join(checks)})({_SAMPLE})"

    return promise


def _of_scalars(quantile: Callable[..., float], default: Default = float32) -> Promise:
    """`quantile` takes a share and the case."""

    def as_source(case: Case, share: float) -> tuple[str, str]:
        value, spread = quantile(share, case), max(abs(quantile(other, case)) for other in _SHARES)
        return literal(float(value)), literal(float(spread))

    return _quantiles(as_source, default)


def _near_mean(mean: str) -> str:
    """For counts whose variance is at most their mean: each, and their total, keeps to Bernstein's bound."""
    slack = "9 * m.sqrt() + 40 + torch.finfo(r.dtype).eps * m"
    near = f"lambda x, m: not ((x - m).abs() > {slack}).any()"
    return f"(lambda near, x, m: near(x, m) and near(x.sum(), m.sum()))({near}, r.double(), {mean})"


def _within_nine_deviations(mean: str, std: str) -> str:
    """Every normal draw keeps to this, which holds each element to its parameters and not only the bulk."""
    reach = f"9 * {std} + 4 * torch.finfo(r.dtype).eps * (abs({mean}) + 9 * {std}) + torch.finfo(r.dtype).tiny"
    return f"not (({_SAMPLE} - {mean}).abs() > {reach})[{_SAMPLE}.isfinite()].any()"


def _narrow_normal(draw: Draw) -> dict[str, Any]:
    """Parameters under which a standard draw, or one that is only scaled or only shifted, is far out."""
    return {"mean": draw.choice([100.0, -30.0, 1000, 0.5]), "std": draw.choice([0.01, 1e-4, 2.0])}


def _sampler(name: str, inputs: Generator, promises: dict[str, Promise], **facts: Any) -> None:
    op(
        name,
        inputs,
        options={"generator": [GENERATOR]},
        random=True,
        accuracy=ELEMENTWISE,
        **promised(None, **promises),
        **facts,
    )


def _factory(name: str, inputs: Generator, default: Default, **promises: Promise) -> None:
    _sampler(name, new(inputs, default), {"shape": has_shape, **as_asked(default), **promises}, out_sets_dtype=True)


def _standard_normal(default: Default) -> dict[str, Promise]:
    def quantile(share: float, case: Case) -> float:
        # A complex draw has variance 1 in all, so half of it in each part.
        return _Z(share) / math.sqrt(1 + (dtype_of(case, default).kind == COMPLEX))

    support = f"r.isfinite().all() and {_within_nine_deviations('0', '1')}"
    return {"support": support, "distribution": _of_scalars(quantile, default)}


def _unit_uniform(default: Default) -> dict[str, Promise]:
    support = f"(lambda x: (x >= 0) & (x < 1))({_SAMPLE}).all()"
    return {"support": support, "distribution": _of_scalars(lambda share, case: share, default)}


def _exact_integers(dtype: DType) -> tuple[int, int]:
    """The range in which `dtype` holds every integer, and which int64 holds with the next one."""
    if dtype.inexact:
        return -int(2 / dtype.eps), int(2 / dtype.eps)
    return int(dtype.min), min(int(dtype.max), int(int64.max) - 1)


def _bounds(low_name: str, high_name: str) -> Callable[[Draw], dict[str, Any]]:
    def generate(draw: Draw) -> dict[str, Any]:
        lowest, highest = _exact_integers(draw.dtype)
        low = draw.choice([v for v in (0, 1, -3, 100, lowest, highest - 1, highest // 2) if lowest <= v <= highest])
        high = min(low + draw.choice([10, 2, 1, 257, 2**28 + 1, 3 * 2**30, 3 * 2**62, 2**64]), highest + 1)
        return {low_name: low or draw.maybe(0), high_name: high}

    return generate


def _integers_between(bounds: Callable[[Case], tuple[int, int]], default: Default) -> dict[str, Promise]:
    def support(case: Case) -> str:
        low, high = bounds(case)
        return f"((r.long() >= {low}) & (r.long() <= {high - 1}) & (r.double() % 1 == 0)).all()"

    def quantile(case: Case, share: float) -> tuple[str, str]:
        low, high = bounds(case)
        return literal(float(low + math.floor(share * (high - low)))), "0"

    return {"support": support, "distribution": _quantiles(quantile, default)}


def _low_and_high(case: Case) -> tuple[int, int]:
    return case.args.get("low", 0), case.args["high"]


_factory("torch.rand", sized, float32, **_unit_uniform(float32))
_factory("torch.rand_like", like, input_dtype, **_unit_uniform(input_dtype))
_factory("torch.randn", sized, float32, **_standard_normal(float32))
_factory("torch.randn_like", like, input_dtype, **_standard_normal(input_dtype))
_factory(
    "torch.randint",
    lambda draw: args(**_bounds("low", "high")(draw), size=draw.shape()),
    int64,
    **_integers_between(_low_and_high, int64),
)
_factory(
    "torch.randint_like",
    followed_by(like, _bounds("low", "high")),
    input_dtype,
    **_integers_between(_low_and_high, input_dtype),
)
_sampler(
    "torch.randperm",
    new(lambda draw: args(n=draw.size(high=_exact_integers(draw.dtype)[1] + 1)), int64),
    {
        "support": "sorted(r.tolist()) == list(range({n}))",
        # Disjoint pairs of neighbours rise or fall like tossed coins.
        "distribution": f"{rarely_more('r[:-1:2] < r[1::2]', 0.5)} and {rarely_more('r[:-1:2] > r[1::2]', 0.5)}",
        **as_asked(int64),
    },
    out_sets_dtype=True,
    undrawn=UNPINNED,
)


def _filling(name: str, parameters: Callable[[Draw], dict[str, Any]], dtypes: Any, **promises: Promise) -> None:
    """A method that overwrites its tensor with samples."""

    def generate(draw: Draw) -> Case:
        return args(input=draw.tensor(draw.shape(), layout=draw.layout(expandable=False)), **parameters(draw))

    promises = {"returns_self": "r is {input}", "shape": has_shape, **promises}
    _sampler(f"torch.Tensor.{name}", generate, promises, mutates=("input",), dtypes=dtypes)


def _location_and_scale(location: str, scale: str) -> Callable[[Draw], dict[str, Any]]:
    def generate(draw: Draw) -> dict[str, Any]:
        given = {
            location: draw.scalar(draw.dtype.real, calm=True),
            scale: draw.scalar(draw.dtype.real, within=POSITIVE, calm=True),
        }
        return dict(list(given.items())[: draw.choice([2, 2, 1, 0])])

    return generate


def _interval(draw: Draw) -> dict[str, Any]:
    real = draw.dtype.real
    # torch refuses an interval that is longer than the dtype's largest value.
    low, high = sorted(real.round(draw.scalar(real, within=Range(real.min / 2, real.max / 2))).item() for _ in "ab")
    return {} if draw.flag(0.2) else {"low": low, "high": high}


def _within_interval(case: Case) -> str:
    low, high = case.args.get("low", 0), case.args.get("high", 1)
    return f"(lambda x: (x >= {low}) & (x <= {high}))({_SAMPLE}).all()"


def _normal_quantile(share: float, case: Case, mean: float = 0, std: float = 1) -> float:
    return float(case.args.get("mean", mean) + case.args.get("std", std) * _Z(share))


def _random_bounds(case: Case) -> tuple[int, int]:
    dtype = input_dtype(case)
    if "to" in case.args:
        return case.args.get("low", 0), case.args["to"]
    return 0, 1 + (_exact_integers(dtype)[1] if dtype.inexact else int(dtype.max))


def _geometric_quantile(share: float, case: Case) -> float:
    return max(1, math.ceil(math.log1p(-share) / math.log1p(-case.args["p"])))


def _success_chance(draw: Draw) -> dict[str, Any]:
    # The number of trials has to fit the dtype.
    return {"p": draw.choice([0.5, 0.9, 0.3, 0.999, *([0.01, 1e-3] if draw.dtype.max > 3e4 else [])])}


_filling(
    "uniform_",
    _interval,
    INEXACT,
    support=_within_interval,
    distribution=_of_scalars(
        lambda share, case: (1 - share) * case.args.get("low", 0) + share * case.args.get("high", 1), input_dtype
    ),
)
_filling(
    "normal_",
    lambda draw: _narrow_normal(draw) if draw.flag(0.4) else _location_and_scale("mean", "std")(draw),
    FLOATS,
    support="r.isfinite().all()",
    reach=lambda case: _within_nine_deviations(literal(case.args.get("mean", 0)), literal(case.args.get("std", 1))),
    distribution=_of_scalars(_normal_quantile, input_dtype),
)
_filling(
    "log_normal_",
    _location_and_scale("mean", "std"),
    FLOATS,
    support="(r >= 0).all()",
    distribution=_quantiles(
        lambda case, share: (literal(value := math.exp(_normal_quantile(share, case, 1, 2))), literal(16 * value)),
        input_dtype,
    ),
)
_filling(
    "cauchy_",
    _location_and_scale("median", "sigma"),
    FLOATS,
    support="not r.isnan().any()",
    distribution=_of_scalars(
        lambda share, case: case.args.get("median", 0) + case.args.get("sigma", 1) * math.tan(math.pi * (share - 0.5)),
        input_dtype,
    ),
)
_filling(
    "exponential_",
    lambda draw: {"lambd": draw.maybe(draw.scalar(float64, within=Range(0.01, 100)), 0.8)},
    FLOATS,
    support="((r > 0) & r.isfinite()).all()",
    distribution=_of_scalars(lambda share, case: -math.log1p(-share) / case.args.get("lambd", 1), input_dtype),
)
_filling(
    "geometric_",
    _success_chance,
    REALS,
    support="((r >= 1) & (r.double() % 1 == 0)).all()",
    distribution=_of_scalars(_geometric_quantile, input_dtype),
)
_filling(
    "random_",
    lambda draw: {} if draw.flag(0.25) else _bounds("low", "to")(draw),
    REALS,
    **_integers_between(_random_bounds, input_dtype),
)


def _coin_promises(p: str) -> dict[str, Promise]:
    def biased(chosen: str) -> str:
        return f"((r.double() - p) * ({chosen})).sum().abs() <= 4 * r.numel() ** 0.5"

    return {
        "support": f"(((r == 0) & ({p} < 1)) | ((r == 1) & ({p} > 0))).all()",
        "distribution": f"(lambda p: {biased('p < 0.5')} and {biased('p >= 0.5')})({p})",
    }


def _coin_bias(draw: Draw) -> dict[str, Any]:
    if draw.flag():
        return {"p": draw.tensor((), draw.choice(FLOATS), within=PROBABILITY, constant=True)}
    return {"p": draw.choice([0.3, 0.5, 0.0, 1.0, 0.9, 1e-9])}


_SAME_KIND: dict[str, Promise] = {"shape": has_shape, "dtype": "r.dtype == {input}.dtype"}
_filling("bernoulli_", _coin_bias, REALS, **_coin_promises("{p}"))
_sampler(
    "torch.bernoulli",
    lambda draw: args(input=draw.tensor(draw.shape(), within=PROBABILITY)),
    _SAME_KIND | _coin_promises("{input}.double()"),
    exempt={"inplace": "Tensor.bernoulli_ is documented to take its probabilities from an argument, and not from self"},
)
_sampler(
    "torch.poisson",
    # A rate is documented as non-negative, and an infinite one has no distribution.
    lambda draw: args(input=draw.tensor(draw.shape(), within=Range(0, draw.dtype.max / 2), constant=True)),
    _SAME_KIND
    | {
        "support": "((r >= 0) & (r % 1 == 0) & ((r == 0) | ({input} > 0))).all()",
        "distribution": _near_mean("{input}.double()"),
    },
    dtypes=FLOATS,
)


def _binomial(draw: Draw) -> Case:
    shape = draw.shape()
    trials = draw.indices(shape, 0, draw.choice([10, 100, 3, 100_000]))
    count = draw.literal(trials.array, constant=True)
    return args(count=count, prob=draw.tensor(shape, within=PROBABILITY, constant=True))


_sampler(
    "torch.binomial",
    _binomial,
    {
        "shape": "r.shape == {count}.shape and r.dtype == {count}.dtype",
        "support": "((r % 1 == 0) & (r >= {count} * ({prob} == 1)) & (r <= {count} * ({prob} > 0))).all()",
        "distribution": _near_mean("{count}.double() * {prob}"),
    },
    dtypes=FLOATS,
)


def _normal(draw: Draw) -> Case:
    shape, form = draw.shape(), draw.choice(["both", "mean", "std", "neither"])
    mean = draw.tensor(shape) if form in ("both", "mean") else draw.scalar(calm=True)
    spread = Range(0, math.inf)
    std = draw.tensor(shape, within=spread) if form in ("both", "std") else draw.scalar(within=spread, calm=True)
    if draw.flag(0.5):
        narrow = _narrow_normal(draw)
        mean = mean if isinstance(mean, TensorSpec) else narrow["mean"]
        std = std if isinstance(std, TensorSpec) else narrow["std"]
    if form == "neither":
        return new(lambda draw: args(mean=mean, std=std, size=shape), grad=False)(draw)
    # A sample is documented as a draw, and not as a function of its parameters.
    return args(mean=mean, std=std).map_tensors(lambda name, spec: replace(spec, constant=True))


def _normal_dtype(case: Case) -> DType:
    return next((spec.dtype for spec in case.tensors.values()), float32)


def _wide(case: Case, name: str) -> str:
    return f"{{{name}}}" + ".double()" * isinstance(case.args[name], TensorSpec)


def _normal_source(case: Case, share: float) -> tuple[str, str]:
    mean, std = _wide(case, "mean"), _wide(case, "std")
    # Where a draw may overflow, the bound is infinite.
    return f"({mean} + {_Z(share)} * {std})", f"torch.as_tensor(abs({mean}) + 9 * {std}).to(r.dtype).double()"


_sampler(
    "torch.normal",
    _normal,
    {
        "shape": lambda case: f"r.shape == {next((s.shape for s in case.tensors.values()), case.args.get('size'))}",
        "dtype": lambda case: f"r.dtype == {dtype_of(case, _normal_dtype)}",
        "support": lambda case: f"(r.isfinite() | ~{_normal_source(case, 0.5)[1]}.isfinite()).all()",
        "reach": lambda case: _within_nine_deviations(_wide(case, "mean"), _wide(case, "std")),
        "distribution": _quantiles(_normal_source, _normal_dtype),
    },
    dtypes=FLOATS,
)


def _multinomial(draw: Draw) -> Case:
    categories, replacement = draw.size(1), draw.option(True, False)
    # Weights are documented as finite and non-negative, with enough that are not zero.
    weights = draw.tensor((*draw.shape(0, 1), categories), within=Range(0, draw.dtype.max)).array.copy()
    weights[..., draw.integer(0, categories - 1)] = 1
    most = int((weights > 0).sum(-1).min(initial=categories))
    samples = draw.size(1) if replacement is True else draw.integer(1, most)
    return args(input=draw.literal(weights, constant=True), num_samples=samples).options(replacement=replacement)


def _favours_heavy_weights(case: Case) -> str:
    """The draws that are independent fall into the first half of the categories as often as its weight says."""
    drawn = "r" if case.kwargs.get("replacement") else "r[..., :1]"
    half = case.tensors["input"].shape[-1] // 2
    share = (
        f"(lambda w: w[..., :{half}].sum(-1, True) / w.sum(-1, True))({{input}}.double() / {{input}}.amax(-1, True))"
    )
    return f"(({drawn} < {half}).double() - {share}).sum().abs() <= 4 * {drawn}.numel() ** 0.5"


_sampler(
    "torch.multinomial",
    _multinomial,
    {
        "shape": "r.shape == (*{input}.shape[:-1], {num_samples}) and r.dtype == torch.int64",
        "support": "({input}.gather(-1, r) > 0).all()",
        "distinct": lambda case: "True" if case.kwargs.get("replacement") else "r.sort().values.diff().all()",
        "distribution": _favours_heavy_weights,
    },
    dtypes=FLOATS,
)
