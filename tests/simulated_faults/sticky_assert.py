import torch

from simulated_device import FAULTS


def fault(func, result):
    fault.poisoned = getattr(fault, "poisoned", False) or (func is torch.ops.aten.sin.default and result.numel() > 8)
    if fault.poisoned:
        raise RuntimeError("device-side assert triggered")
    return result


FAULTS.append(fault)
