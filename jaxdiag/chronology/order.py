"""Stratigraphy as small values: sequences, phases and boundaries. Everything is listed oldest first."""

from collections import abc
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from jaxdiag._core.errors import InputError
from jaxdiag.chronology.model import Date, Event, Group

Placed = Date | Event | Group
"""What has one place in an order. A D_Sequence's is that of its last event."""


@dataclass(frozen=True, eq=False)
class Boundary:
    """The start or end of a stretch of time, over which its events are spread evenly."""

    name: str
    kind = "Boundary"


@dataclass(frozen=True, eq=False)
class _Bound:
    name: str
    members: abc.Sequence[Date | Group]
    kind: ClassVar[str]

    def __post_init__(self) -> None:
        if not self.members or not all(isinstance(member, Date | Group) for member in self.members):
            raise InputError(
                f"{self.kind} {self.name!r} must hold dates or combinations, and nothing else. "
                "List them directly in it, or run the model in OxCal."
            )


class After(_Bound):
    """Dates that precede the next event or boundary, and may be older than any boundary."""

    kind = "After"


class Before(_Bound):
    """Dates that follow the last event or boundary, and may be later than any boundary."""

    kind = "Before"


@dataclass(frozen=True, eq=False)
class Phase:
    """Events in no known order. It may hold phases and sequences that have no boundaries."""

    name: str
    members: abc.Sequence["Placed | After | Before | Phase | Sequence"]
    kind = "Phase"


@dataclass(frozen=True, eq=False)
class Sequence:
    """Events and boundaries in order. A Phase in it must have its stretch between boundaries to itself."""

    name: str
    members: abc.Sequence["Placed | After | Before | Boundary | Phase | Sequence"]
    _: KW_ONLY
    uniform_span: bool = True
    """Whether every overall span is as likely as any other, as under OxCal's ``UniformSpanPrior``."""
    kind = "Sequence"
    questioned = False
