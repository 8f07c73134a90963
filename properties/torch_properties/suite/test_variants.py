"""Function, method, operator and aliases agree, in values and in every input's gradient."""

import pytest

from . import Target, Verify


@pytest.mark.law("variants")
def test_variants(target: Target, verify: Verify) -> None:
    verify(target)
