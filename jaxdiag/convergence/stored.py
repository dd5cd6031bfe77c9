"""The stratified test on stored draws."""

from collections.abc import Sequence
from functools import partial

from jaxtyping import Array, ArrayLike

from jaxdiag._core.compiled import jit
from jaxdiag._core.effort import by_draws
from jaxdiag._core.errors import InputError
from jaxdiag.convergence.gate import as_chains, at_full_precision, short_chains
from jaxdiag.convergence.segments import POOLED_GROUPS, Stratified, compare_segments
from jaxdiag.convergence.strata import Placed, choose, for_each_placed
from jaxdiag.convergence.table import Layout, default_layout, pooled_layout, tabulate

QUANTILES = (0.05, 0.25, 0.75, 0.95)


def stratified(
    draws: ArrayLike,
    by: ArrayLike | None = None,
    *,
    quantiles: Sequence[float] | None = None,
    cuts: ArrayLike | Sequence[float] | None = None,
    labels: ArrayLike | None = None,
    strata: int | None = None,
    pooled: bool = False,
) -> Stratified:
    """Test whether every part of every chain spends the same time in each stratum, with the same mean there.

    The idea of stratifying is from Paul, MacEachern and Berliner (2012); this test is jaxdiag's own.
    It cannot see a mode that no chain visited. Read ``ess`` too, as a slow chain need not lower the p-value.

    Args:
        draws: Shaped ``(chain, draw, *event)``, of any real dtype.
        by: What the strata divide, if not the draws. Shaped ``(chain, draw)``, or as the draws are.
        quantiles: Where to cut. By default, 0.05, 0.25, 0.75 and 0.95. Static under jit.
        cuts: Values to cut at instead, shaped ``(cut,)`` or ``(*event, cut)``.
        labels: Each draw's stratum instead, as integers shaped as ``by`` is.
        strata: The number of labels, which then count from 0. Needed if they are traced; static under jit.
        pooled: For many short chains: compare stretches of time over all chains. Static under jit.

    Example:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(4, 5000))
        >>> x[0] *= 1.15  # too little for R-hat to see
        >>> result = stratified(x)
        >>> bool(result.p_value < 0.001), result.shares.shape
        (True, (8, 5))
    """
    array = as_chains(draws)
    chains, length = array.shape[:2]
    if pooled and chains < POOLED_GROUPS:
        raise InputError(f"pooled=True needs at least {POOLED_GROUPS} chains, but there are {chains}.")
    layout = (pooled_layout if pooled else default_layout)(chains, length)
    choice = choose(
        array.shape, QUANTILES, by=by, quantiles=quantiles, cuts=cuts, labels=labels, strata=strata
    )
    kernel = partial(_stratified, quantiles=choice.quantiles, layout=layout, pooled=pooled)
    return at_full_precision(kernel, array, choice.by, choice.cuts)


@partial(jit, static=("quantiles", "layout", "pooled"), effort=by_draws)
def _stratified(
    draws: Array,
    by: Array | None,
    cuts: Array | None,
    quantiles: tuple[float, ...],
    layout: Layout,
    pooled: bool,
) -> Stratified:
    def of_block(x: Placed) -> Stratified:
        status = x.status if pooled else x.status | short_chains(x.values)
        return compare_segments(tabulate(x, layout), layout, x.frame.cuts, status, pooled=pooled)

    return for_each_placed(of_block, draws, by, cuts, quantiles)
