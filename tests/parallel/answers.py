"""The same questions, asked on whatever devices a process has. As a script it saves the answers."""

import pickle
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

import jaxdiag as jd

SHAPE = (4, 100)


def awkward_fit():
    """With 7 + 15 + 3 elements, a constant, a missing draw, a flat prior and a variable stored sideways."""
    rng, sample = np.random.default_rng(5), ("chain", "draw")
    beta, grid, mu = rng.normal(size=(*SHAPE, 7)), rng.normal(size=(5, *SHAPE, 3)), rng.normal(size=SHAPE)
    beta[0, :, 2] += 1
    grid[4, 1, 7, 2] = np.nan
    prior = -((beta - 1) ** 2) / 20
    prior[..., 5] = -1
    groups = {
        "posterior": {
            "mu": (sample, mu + 1e9),
            "beta": ((*sample, "k"), beta),
            "grid": (("row", *sample, "column"), grid.astype(np.float32)),
            "count": (sample, rng.poisson(3, SHAPE)),
            "one": (sample, np.ones(SHAPE)),
        },
        "log_prior": {"mu": (sample, -((mu - 2) ** 2) / 8), "beta": ((*sample, "k"), prior)},
        "log_likelihood": {
            "y": ((*sample, "obs"), -(rng.normal(size=(*SHAPE, 21)) ** 2) / 50 - mu[..., None] / 21)
        },
    }
    return xr.DataTree.from_dict({name: xr.Dataset(group) for name, group in groups.items()})


def tables(fit, **options):
    report = jd.check(fit, **options)
    return report.convergence.table, report.sensitivity.table


def arrays(mesh):
    x = np.random.default_rng(6).normal(size=(5, *SHAPE, 7)).astype(np.float32)
    terms, kernel = -(x[..., 0] ** 2), jd.sensitivity.power_scaling
    if mesh is None:
        each, many = kernel, jax.vmap(kernel)
    else:
        each = lambda *a: jd.parallel.over_variables(kernel, *a, mesh=mesh)  # noqa: E731
        many = lambda *a: jd.parallel.over_fits(kernel, *a, mesh=mesh)  # noqa: E731
    total = jax.jit(jax.value_and_grad(lambda *a: jnp.sum(each(*a).value), (0, 1)))
    return jax.device_get(jax.tree.leaves((total(x[0], terms[0]), many(x, terms))))


def placed_in_other_ways(mesh):
    """Samplers leave draws sharded by chain, or on one device; and a caller may have set the mesh."""
    x = jnp.array(np.random.default_rng(7).normal(size=(*SHAPE, 7)), "float32")
    by_chain = jax.device_put(x, jax.NamedSharding(mesh, jax.P("a")))

    def norms(draws, scale):  # whose gradient is not finite at draws of 0
        return jnp.sqrt(((draws * scale) ** 2).sum(axis=(0, 1)))

    def total(draws, scale):
        return jd.parallel.over_variables(norms, draws, scale, mesh=mesh).sum()

    expected = float(norms(x, 1.0).sum())
    found = [
        total(by_chain, 1.0),
        total(jax.device_put(x, jax.devices()[0]), 1.0),
        jax.grad(total, 1)(x, 1.0),
    ]
    found.append(jax.jit(total)(by_chain, 1.0))
    with jax.set_mesh(mesh):
        found += [total(np.asarray(x), 1.0), total(by_chain, 1.0), jax.jit(jax.grad(total, 1))(by_chain, 1.0)]
    np.testing.assert_allclose(jax.device_get(found), expected, rtol=1e-5)


if __name__ == "__main__":
    path, devices, *cluster = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(devices))
    if cluster:
        address, number = cluster
        jax.distributed.initialize(
            address, 2, int(number), cluster_detection_method="deactivate", coordinator_bind_address=address
        )
    mesh = jax.make_mesh((2, 2), ("a", "b"))
    if not cluster:
        placed_in_other_ways(mesh)
    Path(path).write_bytes(pickle.dumps((tables(awkward_fit(), mesh=mesh), arrays(mesh))))
