from .agreement_plot import agreement as agreement
from .attribution_plot import attribution as attribution
from .calibration_plot import calibration as calibration
from .convergence_plot import convergence as convergence
from .misfit_plot import misfit as misfit
from .powers_plot import (
    power_density as power_density,
    power_ecdf as power_ecdf,
    power_summary as power_summary,
)
from .sensitivity_plot import sensitivity as sensitivity
