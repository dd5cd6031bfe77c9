"""The headings and numbers of a table of dates, as people type them."""

import re

from jaxdiag._core.errors import InputError
from jaxdiag.io.text.cells import DECIMAL, ERROR_WORD, PLUS_MINUS, is_missing, letters_of, tidy
from jaxdiag.io.text.files import excerpt

_RADIOCARBON = r"(?:14c|c14|radiocarbon|rc|conventional|uncal(?:ibrated)?)+"
_IN_YEARS = r"(?:(?:14c|c14|uncal)?(?:years?|yrs?|a)?(?:uncal)?bp|(?:14c|c14)?(?:years?|yrs?))?"
_AGE = rf"(?:(?:{_RADIOCARBON})?age|{_RADIOCARBON}(?:date|determination)?|cra|(?:date)?(?=.*bp)){_IN_YEARS}"
_F14C = r"(?:f14c|fm|fractionmodern)"
_DELTA_R = r"(?:deltar|dr|reservoiroffset|resoffset)"
# A heading takes the first that it matches whole, once case, spaces and punctuation are gone.
_HEADINGS = {
    "delta_r_error": rf"(?:{_DELTA_R}{ERROR_WORD}|{ERROR_WORD}{_DELTA_R}){_IN_YEARS}|dstd",
    "delta_r": rf"{_DELTA_R}{_IN_YEARS}",
    "f14c": _F14C,
    "f14c_error": rf"{_F14C}{ERROR_WORD}",
    "age": _AGE,
    "error": rf"(?:{_AGE})?{ERROR_WORD}{_IN_YEARS}",
    "name": r"name",
    "lab": r"lab(?:oratory)?(?:code|id|no|nr|number|ref)?",
    "sample": r"(?:sample)?(?:name|id|code)|sample|label",
    "curve": r"(?:cal|calibration)?curve",
    "group": r"group(?:name|id)?",
    "method": r"method",
    "gap": r"gaps?(?:years?|yrs?|rings?)?",
    "questioned": r"questioned|outlier",
    "date": r"date",
}
_TRUTHS = dict.fromkeys(("yes", "y", "true", "1", "x", "?"), True) | dict.fromkeys(
    ("no", "n", "false", "0"), False
)


def meaning_of(heading: str) -> str | None:
    key = "" if "%" in heading or "‰" in heading else letters_of(heading[:80])
    return next((meaning for meaning, form in _HEADINGS.items() if key and re.fullmatch(form, key)), None)


def truth(cell: str) -> bool:
    word = "no" if is_missing(cell) else tidy(cell).casefold().removesuffix(".0")
    if word not in _TRUTHS:
        raise InputError(f"questioned is {excerpt(cell)}. Write yes or no: there are no outlier models here.")
    return _TRUTHS[word]


def number(cell: str, what: str, *, point_is_decimal: bool) -> float:
    """A number with either decimal mark. 1.234 or 1,234 is refused if it could be over a thousand."""
    text = re.sub(r"(?<=\d)[ '’](?=\d{3}\b)", "", tidy(cell))
    if not what.startswith("F14C"):
        text = re.sub(r"(?i)\s*(14C\s*)?(years?|yrs?)?\s*(BP)?$", "", text[:80], count=1)
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+\.\d+", text):
        text = text.replace(",", "")
    elif re.fullmatch(r"[-+]?[1-9]\d{0,2}(\.\d{3})+,\d+", text):
        text = text.replace(".", "")
    elif re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text) and not what.startswith("F14C"):
        text = _thousands_or_decimals(text, what, point_is_decimal)
    if not DECIMAL.fullmatch(text):
        hint = " A limit cannot be calibrated: give its F14C, or leave the row out." * text.startswith(
            (">", "<")
        )
        raise InputError(f"the {what} is {excerpt(cell)}, which is not a number.{hint}")
    return float(text.replace(",", "."))


def _thousands_or_decimals(text: str, what: str, point_is_decimal: bool) -> str:
    whole = re.sub("[.,]", "", text)
    if point_is_decimal and ("," in text) == (what == "age"):
        return whole if what == "age" else text
    raise InputError(
        f"the {what} {text!r} could be {whole} or have three decimals. Write {whole}, or add a 0."
    )


def value_and_error(
    value: str, error: str, what: str, *, point_is_decimal: bool = True
) -> tuple[float, float | None]:
    """From two cells, or from "3000±30" in the first."""
    value, *attached = PLUS_MINUS.split(tidy(value), maxsplit=1)
    cells = attached if is_missing(error) else [*attached, PLUS_MINUS.sub("", tidy(error), count=1)]
    result = number(value, what, point_is_decimal=point_is_decimal)
    errors = {number(cell, f"{what}'s error", point_is_decimal=point_is_decimal) for cell in cells}
    if len(errors) > 1:
        raise InputError(f"the {what} has two errors, {' and '.join(f'{e:g}' for e in sorted(errors))}.")
    return result, errors.pop() if errors else None
