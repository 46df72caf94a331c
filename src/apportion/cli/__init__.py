"""The command line. Nothing heavy is imported until the arguments have been parsed."""

import sys
from collections.abc import Sequence

from apportion.cli.parser import parse
from apportion.cli.terminal import ExitStatus, say
from apportion.errors import InputError

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    try:
        arguments = parse(argv)
        from apportion.cli.commands import COMMANDS

        return COMMANDS[arguments.command](arguments)
    except InputError as error:
        say(f"apportion: error: {error}", sys.stderr)
        return ExitStatus.BAD_INPUT
    except KeyboardInterrupt:
        say("apportion: interrupted", sys.stderr)
        return ExitStatus.INTERRUPTED
