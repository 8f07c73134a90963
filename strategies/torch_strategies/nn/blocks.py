"""Layers that move blocks between the spatial dims and the channels."""

from ..ops._blocks import CHANNEL_SHUFFLE, FOLD, PIXEL_SHUFFLE, PIXEL_UNSHUFFLE, UNFOLD
from ._spatial import holding_options

holding_options("Unfold", "unfold", UNFOLD)
holding_options("Fold", "fold", FOLD)
holding_options("PixelShuffle", "pixel_shuffle", PIXEL_SHUFFLE)
holding_options("PixelUnshuffle", "pixel_unshuffle", PIXEL_UNSHUFFLE)
holding_options("ChannelShuffle", "channel_shuffle", CHANNEL_SHUFFLE)
