"""The one exception that stands for a user's mistake."""


class InputError(Exception):
    """The input or the options cannot be used. The message is one line: what, why, and what to do."""
