"""The `fewsplat` command."""

import io
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from typing import Any

import tyro

import fewsplat
from fewsplat.cli.commands import COMMANDS
from fewsplat.runtime.errors import InputError

_STYLE = tyro.conf.DisallowNone, tyro.conf.FlagCreatePairsOff


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        command = _parse(list(sys.argv[1:] if arguments is None else arguments) or ["--help"])
        from fewsplat.cli.display import display

        with display():
            getattr(fewsplat, command.function)(**vars(command))
    except InputError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(
            f"{error.filename or 'A file'}: {error.strerror or error}; check the path and the free space", 1
        )
    except MemoryError:
        return _fail("Out of memory; lower --size, or choose fewer photos with --views", 1)
    except KeyboardInterrupt:
        return _fail("Interrupted; the same command goes on from the last checkpoint", 130)
    return 0


def _parse(arguments: list[str]) -> Any:
    complaint = io.StringIO()
    try:
        with redirect_stderr(complaint):
            return tyro.extras.subcommand_cli_from_dict(
                COMMANDS, prog="fewsplat", description=fewsplat.__doc__, args=arguments, config=_STYLE
            )
    except SystemExit as stop:
        if not stop.code:
            raise
        # tyro draws its complaint in a box of several lines.
        raise InputError(
            " ".join(re.sub(r"\x1b\[[\d;]*m|[─-╿]", " ", complaint.getvalue()).split())
        ) from None


def _fail(message: str, status: int) -> int:
    from fewsplat.cli.display import printable

    print(f"fewsplat: {printable(message)}", file=sys.stderr)
    return status
