import jax
import numpy as np
import pytest

import jaxdiag as jd
from jaxdiag._core import effort


@pytest.mark.parametrize(
    "kernel",
    [jd.convergence.summary, lambda x: jd.sensitivity.power_scaling(x, -(x[..., 0] ** 2))],
    ids=["summary", "power_scaling"],
)
def test_a_variable_gets_the_same_answer_in_a_small_job_and_a_large_one(x64, rng, kernel):
    """The optimiser may reorder sums and fuse products, which changes only the last digits."""
    draws = rng.lognormal(size=(4, 1000, 140))
    assert draws[..., :3].size < effort.SMALL_JOB < draws.size
    small, large = jax.tree.leaves(kernel(draws[..., :3])), jax.tree.leaves(kernel(draws))
    for alone, among_many in zip(small, large, strict=True):
        shared = tuple(slice(size) for size in np.shape(alone))
        np.testing.assert_allclose(alone, np.asarray(among_many)[shared], rtol=1e-9, atol=1e-12)
