"""Upsampling layers."""

from ..ops._resampling import BILINEAR_RESIZING, nearest_resizing, resizing
from ._spatial import holding_options

holding_options("Upsample", "interpolate", resizing(antialias=False))
holding_options("UpsamplingNearest2d", "upsample_nearest", nearest_resizing(2))
holding_options("UpsamplingBilinear2d", "upsample_bilinear", BILINEAR_RESIZING)
