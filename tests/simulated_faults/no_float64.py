import torch

from simulated_device import FAULTS


def fault(func, result):
    if getattr(result, "dtype", None) == torch.float64:
        raise TypeError("sim doesn't support float64")
    return result


FAULTS.append(fault)
