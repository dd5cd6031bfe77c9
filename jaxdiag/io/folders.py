"""Find the saved fits in folders."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from jaxdiag._core.errors import InputError
from jaxdiag.io.text_files import PathLike

_SUFFIXES = (".nc", ".csv")
_CHAIN_NUMBER = re.compile(r"\d+(?=(-[0-9a-f]{6})?$)")  # CmdStanR puts a random tag after it
_DATA_FILE = re.compile(r"^#\s*data\s*\n#\s*file\s*=(.*)", re.MULTILINE)
_HEADER_LINES = 100


def fits_in(paths: Iterable[PathLike]) -> dict[str, list[Path]]:
    """The files of each fit, by the path of its first."""
    fits = defaultdict(list)
    for file in dict.fromkeys(file for path in paths for file in _files(Path(path))):
        fits[_run_of(file) if file.suffix.lower() == ".csv" else file].append(file)
    return {str(files[0]): files for files in fits.values()}


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    found = [
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and not file.is_dir()
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise InputError(f"There is no .nc or .csv file in {path}, or in the folders under it.")
    yield from sorted(found, key=_as_numbered)


def _as_numbered(file: Path) -> list[str]:
    """So that fit_2 comes before fit_10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in file.parts]


def _run_of(file: Path) -> object:
    """Chains of one run differ in name only by their number, and were given the same data."""
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as lines:
            data = _DATA_FILE.search("".join(islice(lines, _HEADER_LINES)))
    except OSError:
        data = None  # its own row will say why
    return file.parent, _CHAIN_NUMBER.sub("*", file.stem, count=1), data and data[1].strip()
