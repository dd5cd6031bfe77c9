"""The one error for bad input."""


class InputError(ValueError):
    """The data or an option cannot be used. The message gives the cause and the fix."""
