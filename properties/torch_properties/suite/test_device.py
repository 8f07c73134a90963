"""Values and gradients on the device agree with the CPU's, and results stay on the device."""

import pytest

from . import Target, Verify


@pytest.mark.law("device")
def test_device(target: Target, verify: Verify) -> None:
    verify(target)
