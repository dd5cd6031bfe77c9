from .agreement_report import AgreementReport as AgreementReport, agreement as agreement
from .arviz_psens import psens as psens
from .attribution_report import AttributionReport as AttributionReport, attribution as attribution
from .batch_report import BatchReport as BatchReport, batch as batch
from .calibration_report import CalibrationReport as CalibrationReport, calibration as calibration
from .check_report import CheckReport as CheckReport, check as check
from .convergence_analysis import convergence as convergence
from .convergence_result import ConvergenceReport as ConvergenceReport
from .hyperparameter_analysis import hyperparameters as hyperparameters
from .misfit_report import MisfitReport as MisfitReport, misfit as misfit
from .powers_analysis import power_sequence as power_sequence
from .powers_result import PowerSequenceReport as PowerSequenceReport
from .sensitivity_analysis import sensitivity as sensitivity
from .sensitivity_result import SensitivityReport as SensitivityReport
from .slope_analysis import slopes as slopes
from .slope_result import SlopeReport as SlopeReport
from .targets import derive as derive, whiten as whiten
