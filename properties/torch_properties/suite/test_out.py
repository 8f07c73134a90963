"""out= holds the functional result and is returned, whatever it held and however it is laid out."""

import pytest

from . import Target, Verify


@pytest.mark.law("out")
def test_out(target: Target, verify: Verify) -> None:
    verify(target)
