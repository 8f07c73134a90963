"""Strides, offset, memory format and lazy bits change neither values nor gradients, and cause no error."""

import pytest

from . import Target, Verify


@pytest.mark.law("layout")
def test_layout(target: Target, verify: Verify) -> None:
    verify(target)
