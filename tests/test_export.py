"""Every kernel lowers for CUDA. Export refuses host callbacks, so none holds one."""

import jax
import jax.numpy as jnp
import pytest

from tests.kernels import KERNELS


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Some kernels choose their blocks and their loops by the device."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def products_of(kernel):
    """Whether each matrix product is at the highest precision, once the kernel is lowered for CUDA."""
    flat = jax.jit(lambda x: jax.tree.leaves(kernel(x)))
    module = jax.export.export(flat, platforms=["cuda"])(jax.ShapeDtypeStruct((4, 203, 17), jnp.float32))
    assert module.platforms == ("cuda",)
    return [
        "HIGHEST" in line for line in module.mlir_module().splitlines() if "stablehlo.dot_general" in line
    ]


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_lower_for_cuda_with_full_precision_products(name, as_on_a_gpu):
    assert all(products_of(KERNELS[name]))


def test_a_product_at_default_precision_would_be_seen():
    assert products_of(lambda x: x[0] @ x[0].T) == [False]
    assert set(products_of(KERNELS["power_scaling"])) == {True}
