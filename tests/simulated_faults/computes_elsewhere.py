import torch

from simulated_device import RETURNS_CPU_TENSORS

RETURNS_CPU_TENSORS.add(torch.ops.aten.sin.default)
