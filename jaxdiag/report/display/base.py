"""What every report can do."""

import abc
import io
from typing import Any, ClassVar

from rich.console import Console, RenderableType
from rich.text import Text

from jaxdiag.report.display.layout import View


class Readable(abc.ABC):
    """A report that shows itself as text and, in a notebook, as HTML."""

    kind: ClassVar[str]
    """Which report it is, such as ``"check"``."""

    @abc.abstractmethod
    def laid_out(self, view: View) -> RenderableType: ...

    @abc.abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The report as plain values that strict JSON can hold, with None for what is undefined."""

    def to_text(self, *, fold: bool = True) -> str:
        """The report for people. ``fold=False`` shows every row of a long table."""
        return self._text(View(fold))

    def _text(self, view: View) -> str:
        console = Console(file=io.StringIO(), width=100, record=True, force_jupyter=False)
        console.print(self.laid_out(view), crop=False)
        return "\n".join(line.rstrip() for line in console.export_text().splitlines())

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.in_template("notebook.html", View())

    def in_template(self, template: str, view: View, **extra: Any) -> str:
        from jaxdiag.report.display.html import filled  # Jinja2 would slow every command's start

        return filled(template, self.laid_out(view), self._verdict(), **extra)

    def _verdict(self) -> dict[str, Any] | None:
        """What a page starts with, if the report judges anything."""
        return None


class Judged(Readable):
    """A report with verdicts."""

    @property
    @abc.abstractmethod
    def ok(self) -> bool: ...

    @abc.abstractmethod
    def in_short(self) -> list[Text]: ...

    @property
    def judged(self) -> bool:
        """Whether there was anything to judge."""
        return True

    def caveats(self) -> list[str]:
        return []

    def settings(self) -> dict[str, Any]:
        return {}

    def _verdict(self) -> dict[str, Any]:
        return {
            "passes": self.ok,
            "heading": "Passes" if self.ok else "Does not pass" if self.judged else "Nothing was judged",
            "lines": [*self.in_short(), *map(Text, self.caveats())],
        }


class OfDates(Judged):
    """A report whose years can be shown in either era."""

    def to_text(self, *, fold: bool = True, bp: bool = False) -> str:
        """The report for people. ``fold=False`` shows every row of a long table, and ``bp`` uses cal BP."""
        return self._text(View(fold, bp))
