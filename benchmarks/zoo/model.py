"""What a model of the zoo is, and the parts that several share."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpyro
import numpyro.distributions as dist

CENTRED, NON_CENTRED = "centred", "non-centred"
BOTH = (NON_CENTRED, CENTRED)


@dataclass(frozen=True)
class Model:
    name: str
    build: Callable[[np.random.Generator], Callable[[Any, str], None]]
    """Simulates data, and returns a NumPyro model of one hyperparameter and a form."""
    priors: tuple[str, ...]
    """The sites that its author means as top-level priors. Only the refits are told."""
    sound: float
    faulty: float
    """The hyperparameter's two values."""
    row: str
    """The row that the fault must be flagged in."""
    forms: tuple[str, ...] = (CENTRED,)
    """The first is the one that is refitted."""
    bound: bool = False
    """Whether the hyperparameter is a bound, which no power can move."""
    late: bool = False
    """Whether it was written after the rules were fixed."""

    def function(self, seed: int) -> Callable[[Any, str], None]:
        return self.build(np.random.default_rng([zlib.crc32(self.name.encode()), seed]))


MODELS: dict[str, Model] = {}


def model(priors: str, sound: float, faulty: float, row: str, **options: Any) -> Callable[[Any], Any]:
    def register(build: Any) -> Any:
        name = build.__name__
        MODELS[name] = Model(name, build, tuple(priors.split()), sound, faulty, row, **options)
        return build

    return register


def normal(name: str, scale: Any, *shape: int, loc: Any = 0.0) -> Any:
    return numpyro.sample(name, dist.Normal(loc, scale).expand(shape))


def half_normal(name: str, scale: Any, *shape: int) -> Any:
    return numpyro.sample(name, dist.HalfNormal(scale).expand(shape))


def effects(name: str, loc: Any, scale: Any, size: int, form: str) -> Any:
    """Normal group effects, centred or non-centred by hand."""
    if form == CENTRED:
        return normal(name, scale, size, loc=loc)
    return numpyro.deterministic(name, loc + scale * normal(f"{name}_z", 1.0, size))


def observe(distribution: dist.Distribution, y: Any) -> None:
    numpyro.sample("y", distribution, obs=y)


def spread(rng: np.random.Generator, size: int, sd: float) -> np.ndarray:
    """True effects whose sample sd is as stated, so that a fault is planted whatever the seed."""
    values = rng.normal(size=size)
    return sd * (values - values.mean()) / values.std()
