"""One analysis for each phase, from rows of spots."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxdiag._core.errors import InputError
from jaxdiag.io.rocks.table.amounts import averaged
from jaxdiag.petrology.oxides import estimated_error, molar_mass
from jaxdiag.petrology.samples import Amount, Phase

# The sides of a solvus differ by more than these.
_SAME_OXIDES = 0.02  # of the total
_SAME_FORMULA = 0.15  # in atoms, or in a fraction


def averaged_phases(
    rows: list[Phase], *, by_mass: bool, formula: bool
) -> tuple[list[Phase], dict[str, list[int]]]:
    """Each phase's spots as one, in the order of their first, and the counts of any that had several rows."""
    by_name = defaultdict(list)
    for at, row in enumerate(rows):
        by_name[row.name].append(at)
    groups = [
        [own[at] for at in group]
        for own in by_name.values()
        for group in _alike([rows[at] for at in own], formula)
    ]
    phases, counts = [], defaultdict(list)
    for group in sorted(groups):
        phases.append(_mean_phase([rows[at] for at in group], by_mass, formula))
        if len(by_name[phases[-1].name]) > 1:
            counts[phases[-1].name].append(len(group))
    return phases, counts


def _alike(rows: list[Phase], formula: bool) -> Iterator[list[int]]:
    """Spots that are linked by small steps. A row with no analysis stays apart, or adds a mode to spots."""
    analysed = [at for at, row in enumerate(rows) if row.oxides]
    bare = [at for at, row in enumerate(rows) if not row.oxides]
    keys = list(dict.fromkeys(key for row in rows for key in row.oxides))
    keys = [key for key in keys if not any(key in row.not_analysed for row in rows)]
    if formula:
        keys = [key for key in keys if all(key in rows[at].oxides for at in analysed)]
    table = np.array([[rows[at].oxides.get(key, Amount(0)).value for key in keys] for at in analysed])
    if len(analysed) < 2 or not keys:
        labels = np.zeros(len(analysed), int)
    else:
        totals = table.sum(axis=1, keepdims=True)
        if not formula and totals.min() < totals.max() / 5:
            raise InputError(
                f"a row of {rows[0].name!r} totals only {totals.min():.3g}. If it holds one sd, label it sd."
            )
        steps = table / (_SAME_FORMULA if formula else _SAME_OXIDES * np.maximum(totals, 1e-300))
        labels = _linked(steps)
    groups = [np.array(analysed)[labels == label].tolist() for label in np.unique(labels)]
    if len(groups) == 1 and len(analysed) > 1 and len(bare) == 1:
        yield sorted(groups[0] + bare)
    else:
        yield from [*groups, *([at] for at in bare)]


def _mean_phase(rows: list[Phase], by_mass: bool, formula: bool) -> Phase:
    if len(rows) == 1:
        return rows[0]
    spots = [row for row in rows if row.oxides]
    columns = {}
    for key in dict.fromkeys(key for spot in spots for key in spot.oxides):
        listed = [spot for spot in spots if key in spot.oxides or not (formula or key in spot.not_analysed)]
        columns[key] = [spot.oxides.get(key, Amount(0.0)) for spot in listed]
    moles = {
        key: np.mean([x.value for x in own]) / (molar_mass(key) if by_mass else 1)
        for key, own in columns.items()
    }
    total = 1 if formula else sum(moles.values())
    oxides = {key: averaged(own, estimated_error(moles[key] / total or 1)) for key, own in columns.items()}

    modes, weights = {row.mode for row in rows} - {None}, {row.weight for row in rows} - {1}
    if len(modes) > 1 or len(weights) > 1:
        raise InputError(
            f"the spots of {rows[0].name!r} have different modes or weights. Give the phase's once."
        )
    return replace(
        rows[0],
        oxides=oxides,
        mode=next(iter(modes), None),
        weight=next(iter(weights), 1.0),
        not_analysed=[
            key for key in dict.fromkeys(k for x in spots for k in x.not_analysed) if key not in oxides
        ],
    )


def _linked(points: np.ndarray) -> np.ndarray:
    """A label for each group of points that steps of under 1 in every column can join."""
    from scipy.sparse.csgraph import connected_components  # slow to import, and only spots need them
    from scipy.spatial.distance import cdist

    return connected_components(cdist(points, points, "chebyshev") < 1)[1]
