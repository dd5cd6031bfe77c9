"""Labelled tables and verdicts. Reports run on the host, in float64."""

from jaxdiag.report.arviz_psens import psens
from jaxdiag.report.sensitivity_analysis import sensitivity
from jaxdiag.report.sensitivity_result import SensitivityReport

__all__ = ["SensitivityReport", "psens", "sensitivity"]
