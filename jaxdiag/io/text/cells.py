"""What the cells of every typed table have in common."""

import re
import unicodedata
from collections.abc import Iterable

from jaxdiag._core.errors import InputError

DECIMAL = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
"""With either decimal mark."""
ERROR_WORD = (
    r"(?:error|err|sd|std|stdev|stddev|standarddeviation|standarderror|1?sigma|1s|1sd|uncertainty|unc)+"
)
_SPELLINGS = str.maketrans({"δ": "delta", "∆": "delta", "σ": "sigma", "±": "error"})
PLUS_MINUS = re.compile(r"±|\+\s*/?\s*-")
_MISSING = ("", "-", "na", "n/a", "nan", "none", "null")


def tidy(cell: str) -> str:
    return " ".join(cell.split()).replace("−", "-").replace("–", "-")


def letters_of(heading: str) -> str:
    # Only for headings, where ¹⁴C is 14C. In a number, a raised digit is a footnote.
    heading = tidy(unicodedata.normalize("NFKC", heading))
    return re.sub(r"[\W_]", "", PLUS_MINUS.sub("±", heading).casefold().translate(_SPELLINGS))


def is_missing(cell: str) -> bool:
    return tidy(cell).casefold() in _MISSING


def check_spelt_alike(labels: Iterable[str], what: str) -> None:
    """Rows are gathered by their label, so a slip in one would quietly take it from the others."""
    spellings: dict[str, str] = {}
    for label in labels:
        key = tidy(unicodedata.normalize("NFKC", label)).casefold().rstrip(".,;")
        if (other := spellings.setdefault(key, label)) != label:
            raise InputError(
                f"the {what} {other!r} and {label!r} differ only in letter case, spaces, a final stop or how "
                "a letter is encoded. Spell them alike if they are one, and otherwise rename one."
            )
