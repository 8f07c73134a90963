import torch

from simulated_device import FAULTS


def fault(func, result):
    if func is torch.ops.aten.sin.default:
        raise NotImplementedError("Could not run 'aten::sin' on sim")
    return result


FAULTS.append(fault)
