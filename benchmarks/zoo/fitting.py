"""Fit a model, and find from refits how far its priors really move each row."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import numpyro
import pandas as pd
import xarray as xr
from numpyro.infer import MCMC, NUTS, init_to_median
from scipy.special import rel_entr

from benchmarks.zoo.model import Model

DRAWS = 1000
POWERS = (0.5, 2.0)


def _sampler(function: Callable[..., None], draws: int) -> MCMC:
    kernel = NUTS(function, target_accept_prob=0.9, init_strategy=init_to_median)
    return MCMC(
        kernel, num_warmup=500, num_samples=draws, num_chains=4, chain_method="vectorized", progress_bar=False
    )


def kept(path: Path | None, compute: Callable[[], Any]) -> Any:
    """Sampling takes most of the time, so a folder of your own may keep its results between runs."""
    if path is not None and path.exists():
        return pickle.loads(path.read_bytes())
    result = compute()
    if path is not None:
        path.write_bytes(pickle.dumps(result))
    return result


def fit(
    model: Model, seed: int, value: float, form: str, path: Path | None = None, draws: int = DRAWS
) -> MCMC:
    mcmc = _sampler(partial(model.function(seed), value, form), draws)

    def run() -> dict[str, Any]:
        mcmc.run(jax.random.key(seed), extra_fields=("potential_energy", "energy"))
        return {name: getattr(mcmc, name) for name in ("_states", "_last_state", "_args", "_kwargs")}

    vars(mcmc).update(kept(path, run))
    return mcmc


def without_marks(fit: xr.DataTree, *, derived: bool) -> xr.DataTree:
    """As PyMC would save it: with lp, with no roles, and with or without the derived quantities."""
    groups = {name: group.to_dataset().drop_attrs() for name, group in fit.children.items()}
    groups["sample_stats"]["lp"] = -groups["sample_stats"]["potential_energy"]
    if not derived:
        groups["posterior"] = groups["posterior"][list(groups["log_prior"])]
    return xr.DataTree.from_dict(groups)


def true_sensitivities(model: Model, seed: int) -> pd.DataFrame:
    """For each row of the sound and the faulty fit, the distance between refits for each doubling of α.

    A faulty bound is compared with the sound one instead.
    """
    function = model.function(seed)

    def scaled(value: Any, power: Any) -> None:
        sites = numpyro.handlers.trace(function).get_trace(value, model.forms[0])
        log_prior = sum(sites[name]["fn"].log_prob(sites[name]["value"]).sum() for name in model.priors)
        numpyro.factor("power", (power - 1) * log_prior)

    @jax.jit
    def refit(key: Any, value: float, power: float) -> dict[str, Any]:
        mcmc = _sampler(scaled, 2 * DRAWS)
        mcmc.run(key, value, power)
        return mcmc.get_samples()

    def pair(value: float) -> list[dict[str, Any]]:
        return [refit(jax.random.key(100 + i), float(value), power) for i, power in enumerate(POWERS)]

    sound = pair(model.sound)
    faulty = [sound[0], pair(model.faulty)[0]] if model.bound else pair(model.faulty)
    doublings = np.log2(POWERS[1] / POWERS[0])
    return pd.DataFrame({"sound": _distances(*sound), "faulty": _distances(*faulty)}) / doublings


def _distances(first: dict[str, Any], second: dict[str, Any]) -> dict[str, float]:
    found = {}
    for name, values in first.items():
        for index in np.ndindex(values.shape[1:]):
            x, y = (np.float64(draws[name])[(slice(None), *index)] for draws in (first, second))
            row = f"{name}[{', '.join(map(str, index))}]" if index else name
            found[row] = max(_jensen_shannon(x, y), _jensen_shannon(-x, -y)) if np.ptp(x) > 1e-6 else 0.0
    return found


def _jensen_shannon(x: np.ndarray, y: np.ndarray) -> float:
    """The cumulative distance between two samples, from its definition."""
    both = np.sort(np.concatenate([x, y]))
    p, q = (np.searchsorted(np.sort(each), both[:-1], side="right") / len(each) for each in (x, y))
    divergence = (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)) / np.log(2)
    return float(np.sqrt(np.diff(both) @ divergence / (np.diff(both) @ (p + q))))
