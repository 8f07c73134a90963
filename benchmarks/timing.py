"""Running a Hypothesis test for a given CPU time."""

import contextlib
import time
from typing import NamedTuple

from hypothesis import HealthCheck, Phase, given, seed, settings


class Spent(NamedTuple):
    examples: int
    seconds: float

    @property
    def rate(self):
        return self.examples / self.seconds


class _TimeIsUp(BaseException):
    pass


def examples_for(strategy, test, seconds):
    examples, started = 0, time.process_time()

    @seed(0)
    @settings(max_examples=10**9, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(strategy)
    def run(example):
        nonlocal examples
        test(example)
        examples += 1
        if time.process_time() - started > seconds:
            raise _TimeIsUp

    with contextlib.suppress(_TimeIsUp):
        run()
    return Spent(examples, time.process_time() - started)
