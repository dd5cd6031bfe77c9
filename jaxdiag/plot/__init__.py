"""Plots of reports. Each takes matplotlib axes, or makes them, and returns them."""

from jaxdiag.plot.sensitivity_plot import sensitivity

__all__ = ["sensitivity"]
