"""Discrete Fourier transforms."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..accuracy import COPY, NORMWISE
from ..case import OMIT, Case, args
from ..catalog import op
from ..draw import Draw
from ..dtype import COMPLEX, COMPLEXES, INEXACT, Array, DType, complex_of
from ..entry import Batch, Generator, leading
from ..value import Range

# Each transform by name, with the plain one that its n-dimensional form applies along all but the last dim.
_OTHER_DIMS = {"fft": "fft", "ifft": "ifft", "rfft": "fft", "irfft": "ifft", "hfft": "fft", "ihfft": "ifft"}
_TO_REAL = ("irfft", "hfft")


def _transformed(suffix: str, rank: int, dim: Any = None, s: Sequence[int] | None = None) -> list[int]:
    """The dims that the 1-d (""), 2-d ("2") or n-d ("n") form works along."""
    if dim is None:
        dim = range(-({"": 1, "2": 2}.get(suffix) or len(s or range(rank))), 0)
    return [d % rank for d in ([dim] if isinstance(dim, int) else dim)]


def _transform_input(kind: str, suffix: str) -> Generator:
    def generate(draw: Draw) -> Case:
        shape = list(draw.shape(2 if suffix == "2" else 1))
        rank = len(shape)
        count = {"": 1, "2": 2}.get(suffix) or draw.integer(1, rank)
        dim: Any = draw.maybe(draw.dims(rank, min_size=count)[:count])
        sized = draw.flag()
        dims = _transformed(suffix, rank, None if dim is OMIT else dim, range(count) if sized else None)
        lengths = []
        for d in dims:
            kept = not sized or (bool(suffix) and draw.flag(0.2))
            if kept:
                # A transform needs a point, and half a spectrum of m values stands for 2 (m - 1) points.
                shape[d] = max(shape[d], 2 if kind in _TO_REAL and d == dims[-1] else 1)
            nearby = (shape[d], shape[d] + 1, shape[d] - 1, shape[d] // 2, 2 * shape[d] - 1, 1, shape[d] + 3)
            lengths.append(-1 if kept else max(draw.choice(nearby), 1))
        case = args(input=draw.tensor(shape))
        if suffix:
            case = case.options(s=tuple(lengths) if sized else OMIT, dim=dim)
        else:
            case = case.options(n=lengths[0] if sized else OMIT, dim=dim if dim is OMIT else dim[0])
        return case.options(norm=draw.option("ortho", "forward", "backward"))

    return generate


def _unless_spoilt(result: Array, x: Array, dims: Sequence[int]) -> Array:
    """Which parts of a transform an infinity or NaN reaches depends on the algorithm, so all of it is left open."""
    spoilt = (~np.isfinite(x)).any(tuple(dims), keepdims=True)
    spoilt = spoilt.reshape(spoilt.shape + (1,) * (result.ndim - x.ndim))
    return np.ma.masked_array(result, np.broadcast_to(spoilt, result.shape))


def _transform(kind: str, suffix: str) -> Callable[..., Array]:
    def reference(x: Array, n: int | None = None, s: Any = None, dim: Any = None, norm: str | None = None) -> Array:
        dims, given = _transformed(suffix, x.ndim, dim, s), x
        lengths = [None if length == -1 else length for length in s or [n] * len(dims)]
        steps = list(zip([_OTHER_DIMS[kind]] * (len(dims) - 1) + [kind], lengths, dims, strict=True))
        for name, length, axis in steps if kind in _TO_REAL else steps[::-1]:
            # NumPy does not pad an empty axis of half a spectrum.
            x = x if x.shape[axis] else np.zeros((*x.shape[:axis], 1, *x.shape[axis + 1 :]))
            x = getattr(np.fft, name)(x, length, axis, norm)
        return _unless_spoilt(x, given, dims)

    return reference


def _untransformed(suffix: str) -> Callable[[Case], Batch | None]:
    def batch(case: Case) -> Batch | None:
        shape = case.tensors["input"].shape
        dims = _transformed(suffix, len(shape), case.kwargs.get("dim"), case.kwargs.get("s"))
        return next((Batch({"input": d}, d) for d, size in enumerate(shape) if d not in dims and size > 1), None)

    return batch


def _real(dtype: DType) -> DType:
    return dtype.real


for _kind in _OTHER_DIMS:
    for _suffix in ("", "2", "n"):
        op(
            f"torch.fft.{_kind}{_suffix}",
            _transform_input(_kind, _suffix),
            reference=_transform(_kind, _suffix),
            accuracy=NORMWISE,
            operands=("input",),
            int_to_float=True,
            result=_real if _kind in _TO_REAL else complex_of,
            batch=_untransformed(_suffix),
        )


def _shift_input(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(1))
    return args(input=x).options(dim=draw.option(draw.dim(x.ndim), draw.dims(x.ndim)))


op("torch.fft.fftshift", _shift_input, reference=lambda x, dim=None: np.fft.fftshift(x, dim), accuracy=COPY)
op("torch.fft.ifftshift", _shift_input, reference=lambda x, dim=None: np.fft.ifftshift(x, dim), accuracy=COPY)


def _framing(draw: Draw, *, overlapping: bool) -> tuple[int, int, int, dict[str, Any]]:
    """The length of a frame, of the window and of a hop, and the options that say so."""
    n_fft = draw.size(1, 130)
    width = n_fft - draw.integer(0, n_fft - 1) * draw.flag(0.4)
    longest = width if overlapping else n_fft + 2
    default_hop = 1 <= n_fft // 4 <= longest and draw.flag(0.3)
    hop = n_fft // 4 if default_hop else draw.integer(1, longest)
    options = {
        "hop_length": OMIT if default_hop else hop,
        "win_length": width if width < n_fft else draw.maybe(width),
        "normalized": draw.option(True, False),
    }
    return n_fft, width, hop, options


def _stft_input(draw: Draw) -> Case:
    n_fft, width, hop, options = _framing(draw, overlapping=False)
    center = draw.option(False, True)
    # Reflecting needs more samples than the padding is long, and without padding one frame has to fit.
    length = (n_fft if center is False else n_fft // 2 + 1) + draw.size(0, 40) * hop + draw.integer(0, hop - 1)
    x = draw.tensor((*draw.shape(0, 1), length))
    window = draw.maybe(draw.tensor((width,), draw.choice([x.dtype, x.dtype.real, complex_of(x.dtype)])), 0.7)
    is_complex = x.dtype.kind == COMPLEX or (window is not OMIT and window.dtype.kind == COMPLEX)
    return args(input=x, n_fft=n_fft).options(
        **options,
        window=window,
        center=center,
        pad_mode=draw.option("constant", "replicate", "circular", "reflect"),
        # torch takes it only without centring.
        align_to_window=draw.option(True, False) if center is False else OMIT,
        onesided=draw.option(False) if is_complex else draw.option(False, True),
        return_complex=draw.option(True, False) if is_complex else not draw.flag(0.2),
    )


def _padded_window(n_fft: int, win_length: int | None, window: Array | None) -> Array:
    window = np.ones(win_length or n_fft) if window is None else window
    left = (n_fft - len(window)) // 2
    return np.pad(window, (left, n_fft - len(window) - left))


def _stft(
    x: Array,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Array | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool = True,
    align_to_window: bool = False,
) -> Array:
    """With `align_to_window` it is the first window, and not its frame, that starts at the first sample."""
    spare = n_fft - (win_length or n_fft)
    if center or align_to_window:
        mode: Any = {"replicate": "edge", "circular": "wrap"}.get(pad_mode, pad_mode)
        sides = (n_fft // 2, n_fft // 2) if center else (spare // 2, spare - spare // 2)
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [sides], mode)
    starts = np.arange(0, x.shape[-1] - n_fft + 1, hop_length or n_fft // 4)
    frames = x[..., np.arange(n_fft)[:, None] + starts] * _padded_window(n_fft, win_length, window)[:, None]
    spectrum = np.fft.fft(frames, axis=-2, norm="ortho" if normalized else None)
    if onesided or (onesided is None and frames.dtype.kind != "c"):
        spectrum = spectrum[..., : n_fft // 2 + 1, :]
    return spectrum if return_complex else _unless_spoilt(np.stack([spectrum.real, spectrum.imag], -1), frames, [-2])


def _istft_input(draw: Draw) -> Case:
    n_fft, width, hop, options = _framing(draw, overlapping=True)
    # The windows must cover every sample that is returned, so one that is shorter than the frame needs centring.
    center = draw.option(True) if width < n_fft else draw.option(False, True)
    frames, return_complex = draw.size(2, 40), draw.flag(0.3)
    onesided = not return_complex and not draw.flag(0.3)
    covered = hop * (frames - 1) + (n_fft if center is False else (n_fft - width) // 2 + width - n_fft // 2)
    natural = hop * (frames - 1) + (n_fft if center is False else n_fft % 2)
    length = draw.integer(1, max(covered, 1) + 5 * (width == n_fft))
    # torch says that it takes no empty input.
    x = draw.tensor((*draw.shape(0, 1, low=1), n_fft // 2 + 1 if onesided else n_fft, frames))
    # The sum of the squared windows is documented never to be zero.
    window = draw.tensor((width,), x.dtype if return_complex and draw.flag() else x.dtype.real, within=Range(0.1, 10))
    return args(input=x, n_fft=n_fft).options(
        **options,
        window=draw.maybe(window, 0.7) if window.dtype.kind != COMPLEX else window,
        center=center,
        onesided=onesided if n_fft <= 2 else draw.maybe(onesided),
        length=length if natural > covered else draw.maybe(length),
        return_complex=return_complex or draw.option(False),
    )


def _istft(
    x: Array,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Array | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Array:
    """The least-squares signal. A real one is read from the first half of the spectrum."""
    inverse: Any = np.fft.ifft if return_complex else np.fft.irfft
    window = _padded_window(n_fft, win_length, window)[:, None]
    frames = inverse(x, n_fft, -2, "ortho" if normalized else None) * window.conj()
    places = np.arange(n_fft)[:, None] + (hop_length or n_fft // 4) * np.arange(x.shape[-1])
    total = int(places.max()) + 1
    signal, envelope = np.zeros((*x.shape[:-2], total), frames.dtype), np.zeros(total)
    np.add.at(signal.T, places.T, frames.T)
    np.add.at(envelope, places, np.abs(window) ** 2)
    start = n_fft // 2 * center
    length = length or total - 2 * start
    signal = (signal / envelope)[..., start : start + length]
    return np.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(0, length - signal.shape[-1])])


op(
    "torch.stft",
    _stft_input,
    reference=_stft,
    accuracy=NORMWISE,
    dtypes=INEXACT,
    traits=lambda case: {
        "odd_margin": (case.args["n_fft"] - case.kwargs.get("win_length", case.args["n_fft"])) % 2 == 1
    },
    batch=leading("input", min_rank=2, optional=True),
)
op(
    "torch.istft",
    _istft_input,
    reference=_istft,
    accuracy=NORMWISE,
    dtypes=COMPLEXES,
    batch=leading("input", min_rank=3, optional=True),
    cost=2,
)
