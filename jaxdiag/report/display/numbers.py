"""Numbers with as many digits as they deserve."""

import math
from collections.abc import Collection

from rich.text import Text


def number(value: float, form: str) -> Text:
    return Text("-" if math.isnan(value) else format(value, form))


def with_error(value: float, error: float) -> Text:
    """Down to the error's second digit."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return number(value, ".4g")
    place = math.floor(math.log10(error)) - 1
    if -7 <= place <= 5:
        return Text("±".join(f"{round(x, -place):z.{max(0, -place)}f}" for x in (value, error)))
    digits = min(16, math.floor(math.log10(max(abs(value), error))) - place)
    return Text(f"{value:.{digits}e}±{error:.1e}")


def to_share_of(value: float, sd: float) -> str:
    """To about a hundredth of an sd."""
    if not (math.isfinite(value) and 0 < sd < math.inf):
        return number(value, ".4g").plain
    place = math.floor(math.log10(sd)) - 2
    if -8 <= place <= 6:
        return f"{value:z.{max(0, -place)}f}"
    return f"{value:.{min(17, math.floor(math.log10(max(abs(value), sd))) - place + 1)}g}"


def told_apart(values: Collection[float]) -> list[str]:
    """With three digits, or as many more as tell the values apart."""
    attempts = ([f"{value:.{digits}g}" for value in values] for digits in range(3, 18))
    return next(words for words in attempts if len(set(words)) >= len(set(map(str, values))))
