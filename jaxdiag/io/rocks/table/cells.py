"""The headings and numbers of a table of analyses, as people type them."""

import re
import unicodedata
from typing import NamedTuple

from jaxdiag._core.errors import InputError
from jaxdiag.io.text.cells import DECIMAL, ERROR_WORD, PLUS_MINUS, is_missing, letters_of, tidy
from jaxdiag.io.text.files import excerpt
from jaxdiag.petrology.oxides import oxide_named

NOT_DETECTED, NOT_ANALYSED = "not detected", "not analysed"
_ERROR = rf"(?:abs(?:olute)?)?{ERROR_WORD}"
_WORDS = {
    "phase": r"(?:phase|mineral)s?(?:name)?",
    "name": r"name",
    "sample": r"(?:sample|assemblage|rock)(?:name|id)?",
    "mode": r"(?:(?:modes?|modal)(?:vol|volume)?|vol|volume)(?:pct|percent|fraction)?",
    "weight": r"inversionweight|weight",
    "total": r"(?:oxide)?(?:totals?|sum)(?:wt)?",
    "column": r"column",
    "value": r"value",
}
_UNIT = re.compile(r"(?i)[\s_,]*[(\[]?\s*(?:(wt|mass|weight|mol)[\s._]*(?:%|pct|percent)|%)\s*[)\]]?")


class Heading(NamedTuple):
    meaning: str | None
    """A word such as ``phase`` or ``mode``, or an oxide. It is empty for a bare ±, and None if unknown."""
    is_error: bool = False
    is_molar: bool | None = None
    """None if it names no unit."""


def heading_of(text: str) -> Heading:
    text = tidy(unicodedata.normalize("NFKC", text[:80]))
    unit = _UNIT.search(text)
    bare = _UNIT.sub("", text)
    is_molar = unit[1].lower() == "mol" if unit and unit[1] else None
    if meaning := _meaning(bare):
        is_other_mode = meaning in ("mode", "weight") and bool(unit and (unit[1] or meaning == "weight"))
        return Heading(None if is_other_mode else meaning, False, is_molar)
    key = letters_of(bare.replace("*", "t"))
    if (found := re.fullmatch(rf"(.*?){_ERROR}|{_ERROR}(.*)", key)) and not (
        unit and not unit[1] and "vol" not in key
    ):
        owner = found[1] or found[2] or ""
        return Heading(_meaning(owner) if owner else "", True, is_molar)
    return Heading(None)


def _meaning(text: str) -> str | None:
    key = letters_of(text)
    return oxide_named(text) or next((word for word, form in _WORDS.items() if re.fullmatch(form, key)), None)


def blank_kind(cell: str) -> str | None:
    """Why a cell has no number: empty, not detected or not analysed. None if it should have one."""
    word = tidy(cell).casefold()
    if re.fullmatch(r"n[./]?\s?a\.?|n\.\s?m\.?|not (analy[sz]ed|measured|determined)", word):
        return NOT_ANALYSED
    if re.fullmatch(
        r"n[./]?\s?d\.?|b\.?\s?d\.?\s?l?\.?|[<≤].*|tr\.?|trace|not detected|below.*|lod|[-—]+", word
    ):
        return NOT_DETECTED
    return "" if is_missing(cell) else None


def amount_of(cell: str, error_cell: str, what: str) -> tuple[float, float | None]:
    """A value and its relative error. An error is in the value's units, unless it ends in %."""
    text, *attached = PLUS_MINUS.split(tidy(cell), maxsplit=1)
    if attached and blank_kind(error_cell) is None:
        raise InputError(f"{what} has two errors.")
    value, in_percent = _decimal(text.removesuffix("%").strip(), what), text.strip().endswith("%")
    error = PLUS_MINUS.sub("", tidy(attached[0] if attached else error_cell)).strip()
    if blank_kind(error) is not None or not value:
        return value, None
    size = _decimal(error.removesuffix("%"), f"the error of {what}")
    if in_percent and error.endswith("%"):
        raise InputError(
            f"{what} and its error both end in %, so the error may be relative or not. Drop the first."
        )
    return value, size / (100 if error.endswith("%") else value)


def _decimal(text: str, what: str) -> float:
    if not DECIMAL.fullmatch(text.strip()):
        raise InputError(f"{what} is {excerpt(text)}, which is not a number.")
    return float(text.replace(",", "."))
