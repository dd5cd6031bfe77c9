"""What the readers of text files do alike."""

import bz2
import contextlib
import gzip
import lzma
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jaxdiag._core.errors import InputError

PathLike = str | os.PathLike[str]
MIB = 2**20
_UNPACKERS = {".xz": lzma.open, ".gz": gzip.open, ".bz2": bz2.open}


def read_text(path: Path, limit: int, *, errors: str = "strict", may_be_empty: bool = False) -> str:
    """A UTF-8 file with any line ends, of at most ``limit`` characters once it is unpacked."""
    opener: Any = _UNPACKERS.get(path.suffix.lower(), open)
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors=errors) as file:
            text = "" if path.stat().st_size > 4 * limit else file.read(limit + 1)
            if len(text) > limit or path.stat().st_size > 4 * limit:
                raise InputError(f"{path} is past the limit of {limit // MIB} MiB for this kind of file.")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"Cannot unpack {path}, which is cut off or damaged: {error}.") from error
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f"{path} is not UTF-8 text. Save it again as UTF-8; in a spreadsheet, as “CSV UTF-8”."
        )
    if (not text or text.isspace()) and not may_be_empty:
        raise InputError(f"{path} is empty.")
    return text


@contextlib.contextmanager
def located(place: object) -> Iterator[None]:
    """Say where an error is."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def is_file(path: Path) -> bool:
    """For a name that another file gave. ``Path.is_file`` raises if it is too long."""
    return os.path.isfile(path)  # noqa: PTH113


def refuse_workbook(path: Path) -> None:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a workbook. Save its sheet as “CSV UTF-8”.")


def numbers_in(table: pd.DataFrame) -> pd.DataFrame:
    try:
        return table.astype(float)
    except ValueError as error:
        raise InputError(f"one of its values is not a number ({str(error)[:80]}).") from None
