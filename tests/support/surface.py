"""The public modules and names."""

import pkgutil
from importlib import import_module
from importlib.util import find_spec

PARTS = ("cli", "evaluation", "models", "service", "strategies")


def module_names():
    for part in PARTS:
        package = import_module(f"askwise.{part}")
        yield package.__name__
        found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        yield from (each.name for each in found if not each.name.endswith("__main__"))


def public_names():
    """Each as MODULE:NAME. Other modules are not imported, as one needs PyTorch."""
    return [
        f"{module}:{name}"
        for module in module_names()
        if "__all__" in find_spec(module).loader.get_source(module)
        for name in getattr(import_module(module), "__all__", ())
    ]
