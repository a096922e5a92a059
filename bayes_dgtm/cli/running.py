"""Run a subcommand, and turn whatever stops it into one line and an exit status."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from bayes_dgtm.cli.parser import PROGRAM, build_parser
from bayes_dgtm.errors import DGTMError, DGTMWarning

# As a shell reports a process that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line.

    Parameters
    ----------
    arguments : sequence of str, optional
        By default, the process's own.

    Returns
    -------
    int
        The exit status. ``--help`` and wrong usage raise `SystemExit` instead.
    """
    # Where the output's encoding lacks a letter such as φ, escape it rather than lose the result.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    given = vars(build_parser().parse_args(arguments))
    try:
        from bayes_dgtm.cli import commands  # slow, so not before the arguments are known to parse

        with warnings.catch_warnings(action="default", category=DGTMWarning):
            warnings.showwarning = _show_warning
            getattr(commands, given["command"])(given)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _say("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes again on exit, which would fail and print a message.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (DGTMError, OSError, MemoryError) as error:
        _say(f"error: {str(error) or 'Out of memory.'}")
        return 1
    return 0


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say(f"warning: {message}")


def _say(message: str) -> None:
    print(f"{PROGRAM}:", *message.split(), file=sys.stderr)
