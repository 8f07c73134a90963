import math

import pytest


@pytest.fixture(scope="session")
def untimed_checks():
    """`check` runs all of its cases, so that the speed of the machine decides no test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torch_properties.kernels.checking.SECONDS", math.inf)
        yield
