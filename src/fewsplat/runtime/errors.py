"""The one exception that stands for a user's mistake."""


class InputError(Exception):
    """The input or the options cannot be used. The message is one line: what, why, and what to do."""


def printable(text: str) -> str:
    """One line, in which no file name can steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def missing_extra(feature: str, extra: str, error: ModuleNotFoundError) -> InputError:
    return InputError(f'{feature} needs {error.name}; in your clone of fewsplat, run: pip install ".[{extra}]"')
