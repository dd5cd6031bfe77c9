"""Ordering of draws, by sorts of packed integers."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def fast_order(x: Float[Array, " n"], within: tuple[float, float] | None = None) -> Int[Array, " n"]:
    """Indices that sort finite ``x``, by one sort of integers that pack a value above its index.

    XLA sorts a lone integer operand several times faster than floats or key-value pairs. The price is
    that values closer than n × 2⁻⁶¹ of the range (or than float64 resolves at that range) may keep their
    original order. That is harmless in a sum weighted by gaps, but it does not give exact ranks.
    ``within`` is a range known to hold ``x``, which saves looking for its own.
    """
    index_bits = (x.size - 1).bit_length()
    x = jax.lax.stop_gradient(x)  # no derivative may pass through a change of precision mode
    with jax.enable_x64(True):
        wide = x.astype(jnp.float64)
        low, high = within or (wide.min(), wide.max())
        fraction = (wide - low) / jnp.where(high > low, high - low, 1.0)
        level = (fraction * 2.0 ** (63 - index_bits)).astype(jnp.int64).astype(jnp.uint64)
        keys = (level << index_bits) | jnp.arange(x.size, dtype=jnp.uint64)
        # The keys are distinct; the stable sort is asked for because it is the faster one on a CPU.
        return (jax.lax.sort(keys, is_stable=True) & (2**index_bits - 1)).astype(jnp.int32)


def sort_key(x: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
    """Integers that compare as finite ``x`` does, even where XLA would take a subnormal value for 0."""
    signed = jnp.dtype(f"i{x.dtype.itemsize}")
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(x), signed)
    return jnp.where(bits < 0, -(bits & jnp.iinfo(signed).max), bits)


def exact_order(x: Float[Array, " n"]) -> Int[Array, " n"]:
    """A stable ``argsort`` of finite ``x``: one packed sort for each 32 bits of it, the lowest first."""
    keys = sort_key(x)
    with jax.enable_x64(True):
        keys = keys.astype(jnp.int64)
        if x.dtype.itemsize == 4:
            return _order_by_high_half(keys << 32)
        by_low_half = _order_by_high_half((keys << 32) ^ jnp.iinfo(jnp.int64).min)  # it has no sign
        return take(by_low_half, _order_by_high_half(take(keys >> 32 << 32, by_low_half)))


def _order_by_high_half(keys: Int[Array, " n"]) -> Int[Array, " n"]:
    packed = keys | jnp.arange(keys.size, dtype=jnp.int64)
    return (jax.lax.sort(packed, is_stable=True) & (2**32 - 1)).astype(jnp.int32)


def take(values: Float[Array, "*rows n"], order: Int[Array, " n"]) -> Float[Array, "*rows n"]:
    """Reorder the last axis. Gradients flow to the values."""
    return values.at[..., order].get(mode="promise_in_bounds", wrap_negative_indices=False)
