import torch

from simulated_device import FAULTS


def fault(func, result):
    if func is torch.ops.aten.sin.default and result.numel() > 8 and result.is_contiguous():
        result.view(-1)[-1] = 0
    return result


FAULTS.append(fault)
