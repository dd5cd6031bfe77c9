"""Every model of the zoo, by name."""

from importlib import import_module

from benchmarks.zoo.model import MODELS

__all__ = ["MODELS"]

for _name in (
    "regressions",
    "hierarchies",
    "structured",
    "applications",
    "late_regressions",
    "late_hierarchies",
):
    import_module(f"benchmarks.zoo.{_name}")  # each registers its own
