"""What a misfit report holds, and how it reads."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr
from rich.console import RenderableType
from rich.text import Text

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import printable, suggestion
from jaxdiag.io.rocks.quadrature import from_quadrature
from jaxdiag.misfit.terms import TERMS
from jaxdiag.petrology import Inversion, Options
from jaxdiag.report.display.base import Judged
from jaxdiag.report.display.layout import View, advice, spaced, title
from jaxdiag.report.display.tables import json_rows, styled_verdict, tall_columns
from jaxdiag.report.rocks import tables as misfit_tables, verdicts as misfit_verdicts

ANALYTICAL = (
    "The uncertainty is analytical precision only. The thermodynamic model's error is usually far larger: "
    "add it with --model-error."
)
_CONTROLS = 3


@dataclass(frozen=True, repr=False, eq=False)
class MisfitReport(Judged):
    """The result of :func:`jaxdiag.report.misfit`. Print it to read it."""

    kind = "misfit"

    table: pd.DataFrame
    """One row for each sample, indexed by name."""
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
    def ok(self) -> bool:
        """Whether every sample's verdict is ``ok``."""
        return bool((self.table["verdict"] == "ok").all())

    @property
    def maps(self) -> xr.Dataset:
        """The misfit and its terms at every node of the grid."""
        return misfit_tables.maps(self.fits)

    def fit_of(self, sample: str | None) -> Inversion:
        names = list(self.table.index)
        if sample not in names and (sample is not None or len(names) > 1):
            raise InputError(f"Name one of the samples. {suggestion(sample or '', names)}")
        return self.fits[names.index(sample) if sample else 0]

    def draws(self, sample: str | None = None) -> xr.DataTree:
        """The wChi posterior as a fit, with its log prior and likelihood, for ``jd.report.sensitivity``."""
        fit = self.fit_of(sample)
        fit.comparison.require_posterior()
        if fit.posterior is None:
            raise InputError(f"{fit.comparison.name!r} has no posterior. {misfit_verdicts.nearest_miss(fit)}")
        return from_quadrature(fit.posterior, ["pressure_bar", "temperature_k"], seed=self.options.seed)

    def to_dict(self) -> dict[str, Any]:
        rows = json_rows(self.table)
        return {
            "best": rows[0],
            "rows": rows,
            "residuals": json_rows(self.residuals.set_index("sample")),
            "ok": self.ok,
            "grid": self.fits[0].comparison.grid.name,
            "options": asdict(self.options),
            "notes": [*self.notes, ANALYTICAL],
        }

    def in_short(self) -> list[Text]:
        return [conclusion(name, row) for name, row in self.table.iterrows()]

    def caveats(self) -> list[str]:
        return ["The bulk composition was not checked against the grid's."] * self.options.ignore_bulk

    def settings(self) -> dict[str, Any]:
        return {"grid": self.fits[0].comparison.grid.name, **asdict(self.options)}

    def laid_out(self, view: View) -> RenderableType:
        return render(self)


def render(report: MisfitReport) -> RenderableType:
    sections: list[list[Any]] = []
    for fit, (name, row) in zip(report.fits, report.table.iterrows(), strict=True):
        residuals = report.residuals[report.residuals["sample"] == name]
        sections.append(list(_head(fit, row)))
        if len(residuals):
            sections += [_residuals(residuals), list(_controls(residuals))]
        flags = [
            Text.assemble(styled_verdict(flag["verdict"]), f": {flag['reason']}") for flag in row["flags"]
        ]
        sections.append(advice([*flags, *(Text(printable(note)) for note in row["notes"])], printable(name)))
    needs_caution = report.table["uncertainty"].notna().any() and not report.options.model_error
    notes = [Text(printable(note)) for note in report.notes]
    return spaced([*sections, advice(notes + [Text(ANALYTICAL)] * bool(needs_caution), "In all")])


def conclusion(name: str, row: pd.Series) -> Text:
    found = "" if math.isnan(row["pressure_bar"]) else f". {_best_fit(row)}, {_spread(row)}."
    return Text.assemble(f"{printable(name)}: ", styled_verdict(row["verdict"]), found)


def _spread(row: pd.Series) -> str:
    for prefix, kind in (("total_", "with the model's error"), ("", "from the analyses alone")):
        if not math.isnan(row[f"{prefix}pressure_sd_bar"]):
            return f"sd {_sds(row, prefix)} {kind}"
    return "with no estimate of its uncertainty"


def _sds(row: pd.Series, prefix: str) -> str:
    return f"±{row[f'{prefix}pressure_sd_bar']:,.0f} bar, ±{row[f'{prefix}temperature_sd_k']:.1f} K"


def _best_fit(row: pd.Series) -> str:
    return (
        f"Best fit: {row['pressure_bar']:,.0f} bar, {row['temperature_k']:.1f} K "
        f"({row['pressure_kbar']:.2f} kbar, {row['temperature_c']:.1f} °C)"
    )


def _head(fit: Inversion, row: pd.Series) -> Iterator[Text]:
    options, grid = fit.comparison.options, fit.comparison.grid
    forms = "/".join(dict.fromkeys([options.composition_form, options.mode_form]))
    units = f" ({fit.comparison.units})" if fit.comparison.units else ""
    subject = printable(f"Misfit of {fit.comparison.name}{units} on {grid.name}, by {forms}: ")
    yield title(subject, styled_verdict(row["verdict"]))
    if not fit.found:
        return
    yield Text(_best_fit(row))
    yield Text(f"Misfit {row['misfit']:.4g} = {' + '.join(f'{term} {row[term]:.3g}' for term in TERMS)}")
    if options.bayes:
        yield Text(f"Log Bayes score {row['log_bayes_score']:.4g}")
    yield from map(Text, _uncertainties(row, options.model_error))


def _uncertainties(row: pd.Series, model_error: tuple[float, float] | None) -> Iterator[str]:
    sds = partial(_sds, row)
    if row["uncertainty"] == "posterior":
        yield (
            f"Posterior: mean {row['posterior_pressure_bar']:,.0f} bar, "
            f"{row['posterior_temperature_k']:.1f} K; sd {sds('')}"
        )
    if row["uncertainty"] == "refits":
        yield f"With errors as one sd, from the refits: sd {sds('')}"
    if row["uncertainty"] in ("posterior", "refits"):
        yield _interval(row)
    if row["refits"] > 1:
        yield f"{row['refits']:,} refits within ± one error, as in MC_fit: sd {sds('refit_')}"
    if model_error and row["uncertainty"] in ("posterior", "refits"):
        yield (
            f"Those are analytical only. With the model's {model_error[0]:g} bar and "
            f"{model_error[1]:g} K: sd {sds('total_')}"
        )


def _interval(row: pd.Series) -> str:
    correlation = "" if math.isnan(row["correlation"]) else f"; correlation {row['correlation']:.2f}"
    pressures = f"{row['pressure_low_bar']:,.0f}–{row['pressure_high_bar']:,.0f} bar"
    return (
        f"  95%: {pressures}, {row['temperature_low_k']:.1f}–{row['temperature_high_k']:.1f} K{correlation}"
    )


def _residuals(residuals: pd.DataFrame) -> list[RenderableType]:
    """A column for each quantity, and three lines for each phase."""
    quantities = sorted(dict.fromkeys(residuals["quantity"]), key=lambda quantity: quantity != "mode")
    phases = [rows.set_index("quantity") for _, rows in residuals.groupby("position")]
    cells: dict[str, list[Any]] = {
        "phase": [rows["phase"].iloc[0] for rows in phases],
        "": [["observed", "predicted", "residual"]] * len(phases),
        **{quantity: [_cell(rows, quantity) for rows in phases] for quantity in quantities},
    }
    units = "" if quantities == ["value"] else "Modes are in vol%, and oxides in mol% of those compared. "
    return [tall_columns(cells), Text(f"{units}A residual is observed − predicted, in errors.")]


def _cell(rows: pd.DataFrame, quantity: str) -> list[str]:
    if quantity not in rows.index or not rows.loc[quantity, ["observed", "predicted"]].any():
        return []
    row = rows.loc[quantity]
    amounts = [
        f"{row[key]:.4g}" if quantity == "value" else f"{100 * row[key]:.2f}"
        for key in ("observed", "predicted")
    ]
    return [*amounts, "" if math.isnan(row["residual"]) else f"{row['residual']:+.1f}"]


def _controls(residuals: pd.DataFrame) -> Iterator[Text]:
    for axis, column, unit in (
        ("Pressure", "pressure_shift_bar", "bar"),
        ("Temperature", "temperature_shift_k", "K"),
    ):
        largest = residuals.loc[residuals[column].abs().dropna().nlargest(_CONTROLS).index]
        parts = [
            f"{row['phase']} {row['quantity']} {row[column]:+,.{int(unit == 'K')}f} {unit}"
            for _, row in largest.iterrows()
            if row[column]
        ]
        if parts:
            yield Text(printable(f"{axis} moves most, for a rise of one error, with: {', '.join(parts)}"))
