"""A model's dates, each on its own."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxdiag._core.errors import InputError
from jaxdiag._core.status import Status
from jaxdiag.chronology.model import CalendarDate, Date, Model, RadiocarbonDate
from jaxdiag.chronology.radiocarbon import summaries
from jaxdiag.chronology.radiocarbon.curves import REACH, Curve, curve
from jaxdiag.chronology.radiocarbon.summaries import Density, Summary

Likelihood = tuple[Density | None, Status]


def curve_of(date: RadiocarbonDate, model: Model) -> Curve:
    if model.in_ages and date.f14c and date.value <= 0:
        raise InputError(f"The F14C of {date.name!r} is not above 0, so it has no age for UseF14C=FALSE.")
    return curve(date.curve, resolution=model.resolution, in_ages=model.in_ages)


def likelihoods(dates: Sequence[Date], model: Model) -> dict[Date, Likelihood]:
    normals = {date: (_normal(date), Status.OK) for date in dates if isinstance(date, CalendarDate)}
    return _by_curve(summaries.densities, dates, model) | normals


def summarised(dates: Sequence[Date], model: Model) -> list[Summary]:
    def summarise(grid: Curve, *date: Any, f14c: bool) -> list[Summary]:
        return summaries.summarise(*date[:2], curve=grid, delta_r=date[2], delta_r_error=date[3], f14c=f14c)

    found = _by_curve(summarise, dates, model)
    calendar = [date for date in dates if isinstance(date, CalendarDate)]
    found.update(zip(calendar, summaries.describe([_normal(date) for date in calendar]), strict=True))
    return [found[date] for date in dates]


def _normal(date: CalendarDate) -> Density:
    sds = np.linspace(-REACH, REACH, 255)
    return Density(date.value - REACH * date.error, (sds[1] - sds[0]) * date.error, np.exp(-(sds**2) / 2))


def _by_curve(function: Callable[..., list[Any]], dates: Sequence[Date], model: Model) -> dict[Date, Any]:
    """Call ``function`` once for all the radiocarbon dates on each curve."""
    alike = defaultdict(list)
    for date in dates:
        if isinstance(date, RadiocarbonDate):
            alike[date.curve, date.f14c, date.value > 0].append(date)
    found: dict[Date, Any] = {}
    for batch in alike.values():
        columns = np.array([date.numbers for date in batch], float).T
        found.update(
            zip(batch, function(curve_of(batch[0], model), *columns, f14c=batch[0].f14c), strict=True)
        )
    return found
