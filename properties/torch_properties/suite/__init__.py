"""What `pytest properties/` collects: a test for each property, run for every op and device that it covers."""

from collections.abc import Callable

from ..laws._law import Target

Verify = Callable[[Target], None]
__all__ = ["Target", "Verify"]
