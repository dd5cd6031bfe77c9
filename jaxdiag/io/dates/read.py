"""Choose the reader for dates, a model or OxCal's results."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaxdiag._core.errors import InputError
from jaxdiag.chronology.model import Model
from jaxdiag.chronology.radiocarbon.curves import CurvePoints
from jaxdiag.io.dates.curve_file import curve_finder
from jaxdiag.io.dates.oxcal.model import read_oxcal_model
from jaxdiag.io.dates.oxcal.result import OxcalResult, read_oxcal_result
from jaxdiag.io.dates.table.cells import meaning_of
from jaxdiag.io.dates.table.parse import Defaults, parse_date_table, read_date_table
from jaxdiag.io.text.delimited import records
from jaxdiag.io.text.files import PathLike, located, refuse_workbook

_RESULT = re.compile(rb"^\W{0,3}(if\(!)?ocd\[\d+\]", re.MULTILINE)
_MODEL = re.compile(rb"\b(Plot|Options|Phase|Sequence|Combine|R_Date|C_Date|R_F14C)\s*\([^\n]*\)\s*[{;]")


def read_dates(
    source: Any,
    *,
    curve: PathLike | CurvePoints | None = None,
    delta_r: float | None = None,
    delta_r_error: float | None = None,
    resolution: float | None = None,
) -> Model | OxcalResult:
    """Read a table of dates (a file or a DataFrame), an OxCal model, or an OxCal result.

    ``curve`` is for a table's rows that give none, and ΔR for those on that curve that give none.
    """
    defaults = defaults_from(curve, delta_r, delta_r_error)
    if isinstance(source, pd.DataFrame):
        return at_resolution(_from_frame(source, defaults), resolution)
    if isinstance(source, str | os.PathLike):
        reader = _oxcal_reader(Path(source))
        if reader is None:
            return at_resolution(read_date_table(source, defaults), resolution)
        source = reader(source)
    if not isinstance(source, Model | OxcalResult):
        raise InputError(
            f"Expected a path, a DataFrame or a chronology.Model, but got {type(source).__name__}."
        )
    if defaults != Defaults():
        raise InputError("A curve or ΔR can be given only for a table. A model or a result has its own.")
    if isinstance(source, Model):
        return at_resolution(source, resolution)
    if resolution is not None:
        raise InputError("An OxCal result keeps the resolution that it was run at.")
    return source


def defaults_from(
    curve: PathLike | CurvePoints | None, delta_r: float | None, delta_r_error: float | None
) -> Defaults:
    points = curve_finder(Path())(os.fspath(curve)) if isinstance(curve, str | os.PathLike) else curve
    if points is None and (delta_r or delta_r_error):
        raise InputError("ΔR is given without a curve. Name one: Marine20 for a marine sample.")
    return Defaults(points, delta_r, delta_r_error)


def at_resolution(model: Model, resolution: float | None) -> Model:
    return model if resolution is None else replace(model, resolution=resolution)


def _from_frame(frame: pd.DataFrame, defaults: Defaults) -> Model:
    is_named = any(meaning_of(str(column)) in ("name", "lab", "sample") for column in frame.columns)
    labels = [" ".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in frame.index]
    has_headings = any(name is not None for name in frame.index.names)
    if not (has_headings or is_named or pd.api.types.is_numeric_dtype(frame.index)):
        frame, has_headings = frame.set_axis(labels).rename_axis("name"), True
    text = frame.to_csv(index=has_headings, float_format=_exact, lineterminator="\n")
    with located("The table"):
        lines = [line for line, _ in records(text, ",", strict=False)]
        # From the foot, since the headings may take several rows.
        index = dict(zip(reversed(lines), reversed(labels), strict=False))
        return parse_date_table(text, Path(), defaults, index)


def _exact(value: float) -> str:
    """With a 0 after three decimals, which would look like a thousands separator."""
    return re.sub(r"(\.\d{3})$", r"\g<1>0", repr(float(value)).removesuffix(".0"))


def _oxcal_reader(path: Path) -> Any:
    """By content, since OxCal's files are often renamed, and otherwise by suffix. None means a table."""
    suffix = path.suffix.lower()
    refuse_workbook(path)
    if suffix == ".nc":
        raise InputError(
            f"{path} is a sampler's fit. For that, see jaxdiag check, or jd.agreement.from_draws."
        )
    if suffix == ".14c":
        raise InputError(f"{path} is a calibration curve. Give it as the curve, beside some dates.")
    start = b""
    if os.access(path, os.R_OK) and path.is_file():  # a pipe can be read only once
        with path.open("rb") as file:
            start = file.read(4096)
    if _RESULT.search(start):
        return read_oxcal_result
    if _MODEL.search(start) and suffix not in (
        ".csv",
        ".tsv",
    ):  # a table may have a column of OxCal's commands
        return read_oxcal_model
    return {".oxcal": read_oxcal_model, ".js": read_oxcal_result}.get(suffix)
