"""The slopes of quantiles, averaged over nearby probabilities by a biweight kernel.

A plain quantile's derivative rests on the gap between two draws, and so is all noise. The smooth one is the
least draw, plus each gap between sorted draws times the share of the kernel that lies beyond that gap.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxdiag._core.fusion import stored, total
from jaxdiag._core.ordering import take, take_along
from jaxdiag._core.sums import dot, running_sum, sums_before
from jaxdiag.sensitivity.jackknife import FAINT, batch_labels

_LARGEST_GAP, _LONGEST_TIE = 0.35, 0.25  # as shares of the window about a quantile
_RUN = 32


class Windows(NamedTuple):
    """About 2 n^(−1/5) normal scores either side of each probability.

    A window is even in log odds. One that is even in probability would bias a tail's slope outward.
    """

    centres: np.ndarray
    widths: np.ndarray

    @staticmethod
    def about(probabilities: tuple[float, ...], draws: int) -> "Windows":
        normal, reach, p = NormalDist(), 2 * draws**-0.2, np.array(probabilities)
        densities = np.array([normal.pdf(normal.inv_cdf(each)) for each in probabilities])
        return Windows(np.log(p / (1 - p)), reach * densities / (p * (1 - p)))

    def place(self, mass: Float[Array, "... window gap"]) -> Float[Array, "... window gap"]:
        """Of a cumulative weight: from −1 to 1 across each window, and held there outside it."""
        edge = float(jnp.finfo(mass.dtype).eps)
        mass = jnp.clip(mass, edge, 1 - edge)
        centres, widths = (values.astype(mass.dtype)[:, None] for values in self)
        return jnp.clip((jnp.log(mass / (1 - mass)) - centres) / widths, -1, 1)

    def beyond(self, mass: Float[Array, "... window gap"]) -> Float[Array, "... window gap"]:
        """The share of the kernel that lies above a cumulative weight."""
        u = self.place(mass)
        return 0.5 - u * (15 - u**2 * (10 - 3 * u**2)) / 16


def has_density(ordered: Array, weights: Array, windows: Windows) -> Bool[Array, "variable p"]:
    """Whether the draws near each quantile are spread evenly. At a gap or a point mass, it only jumps."""
    place, gaps = windows.place(running_sum(weights)[:, None, :-1]), jnp.diff(ordered)[:, None]
    near = jnp.where(abs(place) < 1, gaps, 0.0)
    rows = [(0, 0), (0, 0)]
    last_step = jax.lax.cummax(jnp.where(gaps > 0, place, -1.0), axis=2)
    ties = jnp.pad(place, [*rows, (0, 1)], constant_values=1) - jnp.pad(
        last_step, [*rows, (1, 0)], constant_values=-1
    )
    return (near.max(axis=-1) < _LARGEST_GAP * near.sum(axis=-1)) & (ties.max(axis=-1) / 2 < _LONGEST_TIE)


def left_out_slopes(
    x: Float[Array, "variable n"],
    order: Int[Array, "variable n"],
    rows: Float[Array, "row n"],
    motions: Float[Array, "variable term n"] | None,
    windows: Windows,
    *,
    chains: int,
    equal: bool,
) -> Float[Array, "variable p term batch"]:
    """The slopes with each batch of draws left out in turn, and last with none.

    ``rows`` holds the weights, and then their product with each term's score. The sorted draws are cut into
    runs. If the weights are ``equal``, only the runs that a window can reach are visited.
    """
    size, labels = x.shape[-1], batch_labels(chains, x.shape[-1] // chains)
    owners, runs = _runs_in_reach(windows, size, int(np.bincount(labels).max()) if equal else size)
    places = runs[:, None] * _RUN + np.arange(_RUN)
    here, after = (take(order, np.minimum(places + step, size - 1)) for step in (0, 1))

    def in_runs(values: Array, at: Array) -> Array:
        return take_along(values, at.reshape(len(at), places.size)).reshape(at.shape)

    gaps, own_labels = in_runs(x, after) - in_runs(x, here), take(jnp.asarray(labels), here)
    own_rows = jnp.stack([take(row, here) for row in jnp.unstack(rows)])
    by_run = _sums_by_run(rows, order, labels)
    before, whole = take(sums_before(by_run), runs), by_run.sum(axis=-1)
    all_before, all_whole = before.sum(axis=0), whole.sum(axis=0)
    of_runs = Windows(windows.centres[owners], windows.widths[owners])
    to_windows = jnp.asarray(owners[:, None] == np.arange(len(windows.centres)), x.dtype)
    if motions is not None:
        moved = [jax.vmap(in_runs, (1, None))(motions, at) for at in (here, after)]
        first_runs = np.unique(owners, return_index=True)[1]

    def without(batch: tuple[Array, Array, Array]) -> Float[Array, "term variable p"]:
        label, own_before, own_whole = batch
        kept = jnp.where(own_labels == label, FAINT * own_rows, own_rows)
        start = all_before - own_before + FAINT * own_before
        end = (all_whole - own_whole + FAINT * own_whole)[..., None, None]
        rest = jnp.maximum(end[0], FAINT)
        sums = start[..., None] + running_sum(stored(kept))
        mass = sums[0] / rest
        beyond, rise = jax.jvp(of_runs.beyond, (mass,), (gaps / rest,))
        slopes = dot(total(rise * (sums[1:] - mass * end[1:])), to_windows)
        if motions is None:
            return slopes
        return slopes + moved[0][..., first_runs, 0] + dot(total(beyond * (moved[1] - moved[0])), to_windows)

    slopes = jax.lax.map(without, (jnp.arange(len(whole), dtype=jnp.int32), before, whole))
    return slopes.transpose(2, 3, 1, 0)


def _runs_in_reach(windows: Windows, size: int, spared: int) -> tuple[np.ndarray, np.ndarray]:
    """The window and the place of each run that is needed, if up to ``spared`` draws may be left out."""
    low, high = (1 / (1 + np.exp(side * windows.widths - windows.centres)) for side in (1, -1))
    firsts = np.maximum(low * (size - spared) - 1, 0) // _RUN
    lasts = np.minimum(high * (size - spared) + spared, size - 1) // _RUN
    runs = [np.arange(first, last + 1, dtype=np.int32) for first, last in zip(firsts, lasts, strict=True)]
    return np.repeat(np.arange(len(runs)), list(map(len, runs))), np.concatenate(runs)


def _sums_by_run(rows: Array, order: Array, labels: np.ndarray) -> Float[Array, "batch row variable run"]:
    """What each batch has of each row in each run of sorted draws. The last batch is empty."""
    variables, size = order.shape
    runs, batches = math.ceil(size / _RUN), int(labels[-1]) + 2
    cells = jnp.arange(variables, dtype=jnp.int32)[:, None] * runs + np.arange(size, dtype=np.int32) // _RUN
    places = (take(jnp.asarray(labels), order) * (variables * runs) + cells).ravel()
    sums = jax.ops.segment_sum(rows.T[order.ravel()], places, batches * variables * runs)
    return jnp.moveaxis(sums.reshape(batches, variables, runs, len(rows)), -1, 1)
