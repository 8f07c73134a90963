"""Ops that move blocks between the spatial dims and the channels."""

from ._blocks import CHANNEL_SHUFFLE, FOLD, PIXEL_SHUFFLE, PIXEL_UNSHUFFLE, UNFOLD
from ._window import F

UNFOLD.function(f"{F}.unfold", cost=2)
FOLD.function(f"{F}.fold", cost=2)
for name, shared in {
    "pixel_shuffle": PIXEL_SHUFFLE,
    "pixel_unshuffle": PIXEL_UNSHUFFLE,
    "channel_shuffle": CHANNEL_SHUFFLE,
    "native_channel_shuffle": CHANNEL_SHUFFLE,
}.items():
    shared.function(f"{F}.{name}", aliases=[f"torch.{name}"], cost=2)
