"""Readers. Every sampler's output becomes an :class:`xarray.DataTree` in ArviZ's layout."""

from jaxdiag.io.files import read

__all__ = ["read"]
