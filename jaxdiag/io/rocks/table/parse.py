"""A table of microprobe analyses as samples, or a table of a .tab file's values."""

import re
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from jaxdiag._core.errors import InputError
from jaxdiag._core.text import listing
from jaxdiag.io.rocks.table.cells import NOT_ANALYSED, Heading, amount_of, blank_kind, heading_of
from jaxdiag.io.rocks.table.rows import heading_and_rows
from jaxdiag.io.text.cells import check_spelt_alike
from jaxdiag.io.text.delimited import Row
from jaxdiag.io.text.files import excerpt, located
from jaxdiag.petrology.oxides import OXIDES, oxide_named
from jaxdiag.petrology.samples import Amount, Phase, Sample, Samples, Values

_BULK = re.compile(r"(?i)bulk( rock| composition)?|whole[ -]?rock")
_SAME_PHASE = 0.02  # of the total, in every oxide: the sides of a solvus differ by more


class _Columns(NamedTuple):
    values: dict[str, int]
    errors: dict[str, int]
    unused: list[str]

    def cell(self, row: Row, meaning: str, *, error: bool = False) -> str:
        at = (self.errors if error else self.values).get(meaning, len(row.cells))
        return row.cells[at] if at < len(row.cells) else ""

    def amount(self, row: Row, meaning: str) -> Amount | None:
        if blank_kind(cell := self.cell(row, meaning)) is not None:
            return None
        return Amount(*amount_of(cell, self.cell(row, meaning, error=True), meaning))


def parse_analyses(text: str, path: Path, *, molar: bool | None = None) -> Samples:
    heading, rows = heading_and_rows(text)
    columns = _columns(heading.cells)
    notes = [f"Columns not used: {listing(columns.unused)}."] if columns.unused else []
    if "column" in columns.values:
        return Samples([_values(path.stem, rows, columns)], notes=notes)
    by_sample, name = defaultdict(list), path.stem
    for row in rows:
        name = columns.cell(row, "sample") or name  # a merged cell is saved in its first row only
        by_sample[name].append(row)
    check_spelt_alike(by_sample, "samples")
    is_molar = _is_molar(heading.cells, text) if molar is None else molar
    samples = [_sample(name, own, columns, is_molar) for name, own in by_sample.items()]
    return Samples(samples, notes=[*notes, *_remarks(samples, rows, columns)])


def _is_molar(texts: list[str], whole: str) -> bool:
    units = {
        each.is_molar
        for each in map(heading_of, texts)
        if oxide_named(each.meaning or "") and not each.is_error
    }
    if (True in units and len(units) > 1) or (
        units == {None} and re.search(r"(?i)\bmol(e|ar)?\.? ?%", whole)
    ):
        raise InputError(
            "it mentions mol%, but not in every oxide's heading, so its units are unclear. Pass --molar "
            "or --mass."
        )
    return True in units


def _columns(texts: list[str]) -> _Columns:
    headings = [heading_of(text) for text in texts]
    meanings = {heading.meaning for heading in headings}
    if not {"phase", "column"} & meanings:
        at = next((at for at, each in enumerate(headings) if each.meaning == "name"), 0)
        if headings[at].meaning not in ("name", None):
            raise InputError("it needs a column named phase.")
        headings[at] = Heading("phase")
    columns = _Columns({}, {}, [])
    for at, (text, (meaning, is_error, _)) in enumerate(zip(texts, headings, strict=True)):
        if meaning == "":  # a bare ± belongs to the column before it
            meaning = headings[at - 1].meaning if at and not headings[at - 1].is_error else None
        places = columns.errors if is_error else columns.values
        if "total" in columns.values and meaning in (
            "O",
            "S",
            "F",
            "Cl",
            "total",
        ):  # a formula's atoms follow
            columns.unused.append(text)
        elif meaning is None or meaning == "name":
            _check_unimportant(text)
            columns.unused.extend([text] * bool(text))
        elif places.setdefault(meaning, at) != at:
            raise InputError(
                f"the columns {texts[places[meaning]]!r} and {text!r} are both {meaning}. Remove one."
            )
    return columns


def _check_unimportant(text: str) -> None:
    words = re.findall(r"[^\W_]+", text)
    is_oxide = any(oxide_named(word.replace("0", "O")) not in (None, *OXIDES[-4:]) for word in words)
    if (is_oxide and "/" not in text) or re.search("(?i)^mod[ea]", text) or heading_of(text).is_error:
        raise InputError(
            f"the column {excerpt(text)} is not understood. Head an oxide as SiO2, its one-sd error in the "
            "same units as SiO2 sd, and volume modes as mode."
        )


def _sample(name: str, rows: list[Row], columns: _Columns, molar: bool) -> Sample:
    phases, bulk = [], {}
    oxides = [meaning for meaning in columns.values if oxide_named(meaning)]
    for row in rows:
        with located(row.place):
            found = {key: amount for key in oxides if (amount := columns.amount(row, key)) and amount.value}
            phase = columns.cell(row, "phase")
            if not phase:
                raise InputError("it has no phase. Name one, or remove it.")
            if heading_of(phase).meaning == "total":
                continue
            if heading_of(phase).is_error or phase.startswith(("*", "†")):
                raise InputError(
                    f"{excerpt(phase)} is not a phase. Put an error beside its value, as in 37.2±0.3, "
                    "and start a footnote with #."
                )
            if _BULK.fullmatch(phase):
                bulk = {key: amount.value for key, amount in found.items()}
                continue
            skipped = [key for key in oxides if blank_kind(columns.cell(row, key)) == NOT_ANALYSED]
            weight = (columns.amount(row, "weight") or Amount(1.0)).value
            phases.append(
                Phase(phase, found, mode=columns.amount(row, "mode"), weight=weight, not_analysed=skipped)
            )
    _check_repeats(phases)
    return Sample(name, phases, molar=molar, bulk=bulk)


def _check_repeats(phases: list[Phase]) -> None:
    by_name = defaultdict(list)
    for phase in phases:
        total = sum(amount.value for amount in phase.oxides.values())
        by_name[phase.name].append({key: amount.value / total for key, amount in phase.oxides.items()})
    for name, analyses in by_name.items():
        for one, other in combinations(filter(None, analyses[:10]), 2):
            if all(abs(one.get(key, 0) - other.get(key, 0)) < _SAME_PHASE for key in one | other):
                raise InputError(
                    f"{name!r} has two analyses that are nearly the same. Average spot analyses: two rows "
                    "with one name mean the two sides of a solvus."
                )


def _values(name: str, rows: list[Row], columns: _Columns) -> Values:
    values = {}
    for row in rows:
        with located(row.place):
            title, amount = columns.cell(row, "column"), columns.amount(row, "value")
            if amount is None or title in values:
                raise InputError(f"{excerpt(title)} needs exactly one value.")
            values[title] = amount
    return Values(name, values)


def _remarks(samples: list[Sample], rows: list[Row], columns: _Columns) -> list[str]:
    phases = [phase for sample in samples for phase in sample.phases]
    amounts = [amount for phase in phases for amount in (*phase.oxides.values(), phase.mode) if amount]
    notes = []
    if estimated := sum(amount.error is None for amount in amounts):
        notes.append(
            f"{estimated} of {len(amounts)} values have no error, so they get MC_fit's estimate, "
            "0.025/x^0.7 of x."
        )
    if any(
        re.search("[a-zA-Z<≤]", cell) and blank_kind(cell) not in (None, NOT_ANALYSED)
        for row in rows
        for key in columns.values
        if oxide_named(key) and (cell := columns.cell(row, key))
    ):
        notes.append("Oxides marked as not detected count as 0. Write n.a. for one that was not analysed.")
    return notes
