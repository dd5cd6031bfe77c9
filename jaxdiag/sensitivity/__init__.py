"""Power-scaling sensitivity: array kernels that work under jit, vmap and grad."""

from jaxdiag.sensitivity.divergence import jensen_shannon
from jaxdiag.sensitivity.exact import Sensitivity, power_scaling
from jaxdiag.sensitivity.finite import Distance, FiniteStep, finite_step, weighted_distance
from jaxdiag.sensitivity.pareto import SmoothedWeights, pareto_smooth

__all__ = [
    "Distance",
    "FiniteStep",
    "Sensitivity",
    "SmoothedWeights",
    "finite_step",
    "jensen_shannon",
    "pareto_smooth",
    "power_scaling",
    "weighted_distance",
]
