"""Pooling layers."""

from ..ops import _pooling as pooling
from ..ops._window import RANKS
from ._spatial import holding_options

for rank in RANKS:
    holding_options(f"AvgPool{rank}d", f"avg_pool{rank}d", pooling.average(rank))
    holding_options(f"MaxPool{rank}d", f"max_pool{rank}d", pooling.maximum(rank))
    holding_options(f"LPPool{rank}d", f"lp_pool{rank}d", pooling.power_average(rank))
    holding_options(f"AdaptiveAvgPool{rank}d", f"adaptive_avg_pool{rank}d", pooling.adaptive_average(rank))
    holding_options(f"AdaptiveMaxPool{rank}d", f"adaptive_max_pool{rank}d", pooling.adaptive_maximum(rank))
    holding_options(f"MaxUnpool{rank}d", f"max_unpool{rank}d", pooling.unpooling(rank), ("indices", "output_size"))
for rank in (2, 3):
    holding_options(f"FractionalMaxPool{rank}d", f"fractional_max_pool{rank}d", pooling.fractional_maximum(rank))
