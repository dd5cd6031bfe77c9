"""Labelled tables and verdicts. Reports run on the host, in float64."""

from typing import TYPE_CHECKING

from jaxdiag._core.lazy import on_first_use

if TYPE_CHECKING:
    from jaxdiag.report.agreement_report import AgreementReport, agreement
    from jaxdiag.report.arviz_psens import psens
    from jaxdiag.report.attribution_report import AttributionReport, attribution
    from jaxdiag.report.batch_report import BatchReport, batch
    from jaxdiag.report.both import CheckReport, check
    from jaxdiag.report.calibration_report import CalibrationReport, calibration
    from jaxdiag.report.convergence_analysis import convergence
    from jaxdiag.report.convergence_result import ConvergenceReport
    from jaxdiag.report.hyperparameter_analysis import hyperparameters
    from jaxdiag.report.misfit_report import MisfitReport, misfit
    from jaxdiag.report.sensitivity_analysis import sensitivity
    from jaxdiag.report.sensitivity_result import SensitivityReport
    from jaxdiag.report.sequence_analysis import power_sequence
    from jaxdiag.report.sequence_result import PowerSequenceReport
    from jaxdiag.report.slope_analysis import slopes
    from jaxdiag.report.slope_result import SlopeReport
    from jaxdiag.report.targets import derive, whiten

__all__ = [
    "AgreementReport",
    "AttributionReport",
    "BatchReport",
    "CalibrationReport",
    "CheckReport",
    "ConvergenceReport",
    "MisfitReport",
    "PowerSequenceReport",
    "SensitivityReport",
    "SlopeReport",
    "agreement",
    "attribution",
    "batch",
    "calibration",
    "check",
    "convergence",
    "derive",
    "hyperparameters",
    "misfit",
    "power_sequence",
    "psens",
    "sensitivity",
    "slopes",
    "whiten",
]

__getattr__, __dir__ = on_first_use(
    __name__,
    agreement_report=["AgreementReport", "agreement"],
    arviz_psens=["psens"],
    attribution_report=["AttributionReport", "attribution"],
    batch_report=["BatchReport", "batch"],
    both=["CheckReport", "check"],
    calibration_report=["CalibrationReport", "calibration"],
    convergence_analysis=["convergence"],
    convergence_result=["ConvergenceReport"],
    hyperparameter_analysis=["hyperparameters"],
    misfit_report=["MisfitReport", "misfit"],
    sensitivity_analysis=["sensitivity"],
    sensitivity_result=["SensitivityReport"],
    sequence_analysis=["power_sequence"],
    sequence_result=["PowerSequenceReport"],
    slope_analysis=["slopes"],
    slope_result=["SlopeReport"],
    targets=["derive", "whiten"],
)
