"""How a long run says where it is."""

from collections.abc import Callable

Progress = Callable[[str, float | None], None]
"""Called with a few words on the stage, and the share of it that is done, if that is known."""


def silent(stage: str, share: float | None) -> None:
    """Show no progress."""
