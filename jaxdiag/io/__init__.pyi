from .chronologies import read_dates as read_dates
from .curve_file import read_curve as read_curve
from .files import read as read
from .numpyro_run import NumpyroRun as NumpyroRun, from_numpyro as from_numpyro
from .oxcal_result import OxcalResult as OxcalResult
from .oxcal_syntax import parse_oxcal as parse_oxcal
from .pytree_run import PytreeRun as PytreeRun, from_pytree as from_pytree
from .quadrature import from_quadrature as from_quadrature
from .rocks import read_grid as read_grid, read_samples as read_samples
