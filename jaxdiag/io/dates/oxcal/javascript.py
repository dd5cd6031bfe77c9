"""The assignments in an OxCal result file, which is JavaScript. They are parsed, and never run."""

import json
import re
from itertools import accumulate
from typing import Any

from jaxdiag._core.errors import InputError
from jaxdiag.io.text.files import excerpt

_DEEPEST = 8
_ASSIGNMENT = re.compile(r"((?:ocd|calib|model)(?:\[\d{1,9}\]|\.\w+)*)\s*(\*?=)(.*);")
_STEP = re.compile(r"\[(\d+)\]|(\w+)")
_STRING = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
_NOT_JSON = re.compile(rf"""({_STRING})|(\b[A-Za-z_]\w*+)(?=\s*:)|(-?\b(?:nan|NaN|inf)\b)|,(?=\s*[\]}}])""")


def parse_script(text: str) -> dict[Any, Any]:
    """The variables as nested dicts. So is an array that is filled by index, as indices are sparse."""
    variables: dict[Any, Any] = {}
    lines = text.rstrip().split("\n")
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith(("if(!", "//")):  # guards only create what later lines fill
            continue
        try:
            _assign(variables, line)
        except (ValueError, TypeError, KeyError) as error:
            if isinstance(error, InputError):
                raise InputError(f"line {number}: {error}") from None
            if number == len(lines) and (variables or line.startswith("ocd[")):
                raise InputError(
                    f"it is cut off, in line {number}. Save the result from OxCal again."
                ) from None
            raise InputError(f"line {number} is not part of an OxCal result: {excerpt(line)}.") from None
    return variables


def _assign(variables: dict[Any, Any], line: str) -> None:
    match = _ASSIGNMENT.fullmatch(line)
    if not match:
        raise ValueError(line)
    *parents, key = (int(index) if index else name for index, name in _STEP.findall(match[1]))
    if max(len(parents), _depth(match[3])) > _DEEPEST:
        raise InputError(f"values are nested past the limit of {_DEEPEST}.")
    holder = variables
    for parent in parents:
        holder = holder.setdefault(parent, {})
        if not isinstance(holder, dict):
            raise TypeError(line)
    value = _value(match[3])
    holder[key] = float(holder[key]) * float(value) if match[2] == "*=" else {} if value == [] else value


def _depth(source: str) -> int:
    if source.count("[") + source.count("{") <= _DEEPEST:
        return 0
    brackets = re.findall(r"[\[\]{}]", re.sub(_STRING, "", source))
    return max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0)


def _value(source: str) -> Any:
    try:
        return json.loads(source)
    except json.JSONDecodeError:
        return json.loads(_NOT_JSON.sub(_as_json, source))


def _as_json(match: re.Match[str]) -> str:
    string, key, undefined = match.groups()
    if string:
        return json.dumps(re.sub(r"\\(.)", r"\1", string[1:-1]))
    return f'"{key}"' if key else "NaN" if undefined else ""
