"""The one term that is most behind a high sensitivity."""

from collections.abc import Hashable, Mapping
from contextlib import suppress

import numpy as np

from jaxdiag._core.errors import InputError
from jaxdiag.io.fits.stan_terms import TOTALS, parts_among
from jaxdiag.report.fits.draws.by_name import names_in
from jaxdiag.report.fits.sensitivity.verdicts import is_high
from jaxdiag.report.fits.terms.choice import Choice
from jaxdiag.sensitivity import Sensitivity

Results = Mapping[Hashable, Sensitivity]
_NUDGES = {"more": 1e-4, "less": -1e-4}


def parts_of(choice: Choice, component: str, total: np.ndarray) -> dict[Hashable, np.ndarray]:
    """The total with a little more, and less, of each term. What Stan's tags leave has the total's name."""
    group, terms, names = f"log_{component}", choice.groups[component], choice.scaled[component].terms
    has_total = TOTALS[group] in names
    if has_total:
        names = [name for name in names if name != TOTALS[group]] + parts_among(names_in(terms), group)
    parts = {}
    for name in names if has_total or len(names) > 1 else ():
        with suppress(InputError):  # a part that is too coarse alone does not spoil the total
            parts[name] = choice.sums[component].of([name])
    if has_total and component == "likelihood":
        parts = _adding_up_to(total, parts)
    if has_total and parts:
        parts[TOTALS[group]] = total - sum(parts.values())
    return {
        (component, way, name): total + nudge * part
        for way, nudge in _NUDGES.items()
        for name, part in parts.items()
    }


def _adding_up_to(total: np.ndarray, parts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A tag may mark held-out data, as in log_lik_test, so only parts that make up the total count."""
    if not parts:
        return parts
    columns = np.stack([np.ones(total.size), *map(np.ravel, parts.values())], axis=1)
    weights = np.linalg.lstsq(columns, total.ravel())[0][1:]
    kept = {name: part for (name, part), weight in zip(parts.items(), weights, strict=True) if weight > 0.5}
    return kept if np.std(total - sum(kept.values())) < 0.01 * total.std() else {}


def terms_behind(results: Results, choice: Choice, component: str, threshold: float) -> dict[str, np.ndarray]:
    """For each variable whose total is high, the term with the largest share of it, and that share.

    A sensitivity is the length of a curve that the terms' curves add up to. A share is one term's projection
    on it, so a term that pulls the other way has a negative one. The squared length is quadratic in a nudge,
    so its central difference is exact. A whole term would not do: the length is the larger over x and −x,
    and only a small nudge keeps the total's direction.
    """
    count = len(next(iter(results.values())).value)
    terms, shares = np.full(count, None), np.full(count, np.nan)
    if (total := results.get(component)) is not None:
        high = is_high(total.value, total.noise, threshold)
        names = [key[2] for key in results if isinstance(key, tuple) and key[:2] == (component, "more")]
        terms[high], shares[high] = choice.scaled[component].terms[0], 1.0
        if names:
            more, less = (
                np.array([results[component, way, name].value[high] for name in names]) for way in _NUDGES
            )
            each = (more**2 - less**2) / (4 * _NUDGES["more"] * total.value[high] ** 2)
            terms[high], shares[high] = np.array(names, object)[each.argmax(axis=0)], each.max(axis=0)
    return {f"{component}_term": terms, f"{component}_share": shares}
