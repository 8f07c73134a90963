"""A valid case with one thing broken raises an ordinary error or returns: no crash, hang or internal assert."""

import pytest

from . import Target, Verify


@pytest.mark.law("errors")
def test_errors(target: Target, verify: Verify) -> None:
    verify(target)
