"""The properties, a file each. The files that start with _ are what they are written with."""

import importlib
import pkgutil
from functools import cache

from ._law import Law


@cache
def laws() -> dict[str, Law]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    return {name: importlib.import_module(f"{__name__}.{name}").LAW for name in names}
