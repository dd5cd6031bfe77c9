"""Choose the reader for a rock's analyses, or for a minimiser's grid."""

import os
import re
from pathlib import Path
from typing import Any

import pandas as pd

from jaxdiag._core.errors import InputError
from jaxdiag.io.rocks.imc import read_imc
from jaxdiag.io.rocks.magemin import parse_magemin
from jaxdiag.io.rocks.table.parse import parse_analyses
from jaxdiag.io.rocks.werami import parse_werami
from jaxdiag.io.text.files import MIB, PathLike, located, read_text, refuse_workbook
from jaxdiag.petrology.grids import Grid
from jaxdiag.petrology.samples import Sample, Samples, Values

_TABLE_LIMIT, _GRID_LIMIT = 2 * MIB, 512 * MIB


def read_samples(source: Any, *, molar: bool | None = None, relative_errors: bool | None = None) -> Samples:
    """Read MC_fit's .imc with its option file, or a table of analyses (a file or a DataFrame).

    ``molar`` overrides the file's units, and ``relative_errors`` the kind of an .imc file's errors.
    """
    if isinstance(source, Sample | Values | Samples):
        if molar is not None or relative_errors is not None:
            raise InputError("Units can be given only for a file or a DataFrame. A Sample has its own.")
        return source if isinstance(source, Samples) else Samples([source])
    if isinstance(source, pd.DataFrame):
        path, text = Path("table"), source.to_csv(index=not isinstance(source.index, pd.RangeIndex))
    elif isinstance(source, str | os.PathLike):
        refuse_workbook(path := Path(source))
        if re.search(r"(?i)\.(phm|tab)(\.\w+)?$", path.name):
            raise InputError(f"{path} is a grid. Give the analyses first, and the grid as --grid.")
        text = "" if path.suffix.lower() == ".imc" else read_text(path, _TABLE_LIMIT)
        if not text or re.search(r"(?im)^\s*begin_assemblage", text):
            return read_imc(path, molar=molar, relative_errors=relative_errors)
    else:
        raise InputError(
            f"Expected a path, a DataFrame or a petrology.Sample, but got {type(source).__name__}."
        )
    if relative_errors:
        raise InputError("A table's errors are in its values' units. Write a relative one with %, as in 3%.")
    with located(path):
        return parse_analyses(text, path, molar=molar)


def read_grid(path: PathLike) -> Grid:
    """Read werami's .phm or .tab, or MAGEMin's CSV. Each may be compressed, as .xz, .gz or .bz2."""
    path = Path(path)
    refuse_workbook(path)
    text = read_text(
        path, _GRID_LIMIT, errors="replace"
    ).lstrip()  # only titles and units hold other characters
    with located(path):
        if text.startswith("|"):
            return parse_werami(text, path.name)
        if heading := re.search(r"(?im)^.{0,999}\bP ?\[(kbar|GPa)\]", text[:4096]):
            return parse_magemin(text[heading.start() :], path.name)
        raise InputError(
            "it is not werami's .phm or .tab, which start with |6.6.6, nor MAGEMin's CSV, headed with "
            "P[kbar]."
        )
