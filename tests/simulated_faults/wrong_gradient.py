import torch

from simulated_device import FAULTS


def fault(func, result):
    return -result if func is torch.ops.aten.cos.default else result


FAULTS.append(fault)
