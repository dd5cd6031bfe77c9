"""What a misfit report holds."""

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.console import RenderableType
from rich.text import Text

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import printable, suggestion
from jaxdiag.petrology import Inversion, Options
from jaxdiag.report.display.base import Judged
from jaxdiag.report.display.layout import View, advice, spaced
from jaxdiag.report.display.tables import json_rows
from jaxdiag.report.rocks import text as misfit_text, verdicts as misfit_verdicts

if TYPE_CHECKING:  # the command needs no xarray, which is slow to import
    import xarray as xr

ANALYTICAL = (
    "The uncertainty is analytical precision only. The thermodynamic model's error is usually far larger: "
    "add it with --model-error."
)


@dataclass(frozen=True, repr=False, eq=False)
class MisfitReport(Judged):
    """The result of :func:`jaxdiag.report.misfit`. Print it to read it."""

    kind = "misfit"

    table: pd.DataFrame
    """One row for each sample, or one for a joint fit, indexed by name."""
    residuals: pd.DataFrame
    fits: list[Inversion]
    options: Options
    notes: list[str]
    """About the file. Each row has its own too."""

    @property
    def best(self) -> pd.Series:
        """The first sample's row."""
        return self.table.iloc[0]

    @property
    def total_misfit(self) -> float:
        """The sum over all the samples, which is what MC_fit minimises."""
        return float(self.table["misfit"].sum(skipna=False))

    @property
    def ok(self) -> bool:
        """Whether every sample's verdict is ``ok``."""
        return bool((self.table["verdict"] == "ok").all())

    @property
    def maps(self) -> "xr.Dataset":
        """The misfit and its terms at every node of the grid."""
        from jaxdiag.report.rocks.maps import maps

        return maps(self.fits)

    def fit_of(self, sample: str | None) -> Inversion:
        names = list(self.table.index)
        if sample not in names and (sample is not None or len(names) > 1):
            raise InputError(f"Name one of the samples. {suggestion(sample or '', names)}")
        return self.fits[names.index(sample) if sample else 0]

    def draws(self, sample: str | None = None) -> "xr.DataTree":
        """The wChi posterior as a fit, with its log prior and likelihood, for ``jd.report.sensitivity``."""
        from jaxdiag.io.rocks.quadrature import from_quadrature

        fit = self.fit_of(sample)
        fit.comparison.require_posterior()
        if fit.posterior is None:
            raise InputError(f"{fit.comparison.name!r} has no posterior. {misfit_verdicts.nearest_miss(fit)}")
        names = [axis.key for axis in fit.comparison.grid.axes]
        return from_quadrature(fit.posterior, names, seed=self.options.seed)

    def to_dict(self) -> dict[str, Any]:
        rows = json_rows(self.table)
        return {
            "best": rows[0],
            "rows": rows,
            "residuals": json_rows(self.residuals.set_index("sample")),
            "total_misfit": None if math.isnan(self.total_misfit) else self.total_misfit,
            "ok": self.ok,
            "grid": self.fits[0].comparison.grid.name,
            "options": asdict(self.options),
            "notes": [*self.notes, ANALYTICAL],
        }

    def in_short(self) -> list[Text]:
        return [misfit_text.conclusion(fit, self.table.iloc[at]) for at, fit in enumerate(self.fits)]

    def caveats(self) -> list[str]:
        return ["The bulk composition was not checked against the grid's."] * self.options.ignore_bulk

    def settings(self) -> dict[str, Any]:
        return {"grid": self.fits[0].comparison.grid.name, **asdict(self.options)}

    def laid_out(self, view: View) -> RenderableType:
        sections: list[list[Any]] = []
        for fit, (_, row) in zip(self.fits, self.table.iterrows(), strict=True):
            samples = [member.name for member in fit.comparison.members]
            sections += misfit_text.sections(fit, row, self.residuals[self.residuals["sample"].isin(samples)])
        notes = list(self.notes)
        if len(self.fits) > 1 and not math.isnan(self.total_misfit):
            notes.append(
                f"The {len(self.fits)} samples were fitted apart, with a total misfit of "
                f"{self.total_misfit:.4g}. If they formed together, --joint fits one pressure and "
                "temperature to them all."
            )
        if self.table["uncertainty"].notna().any() and not self.options.model_error:
            notes.append(ANALYTICAL)
        return spaced([*sections, advice([Text(printable(note)) for note in notes], "In all")])
