"""Second derivatives, in every pair of modes, agree with differences of the first. Nightly goes one order higher."""

import pytest

from . import Target, Verify


@pytest.mark.law("second_order")
def test_second_order(target: Target, verify: Verify) -> None:
    verify(target)
