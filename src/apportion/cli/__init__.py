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
        from apportion.cli.commands import carry_out

        return carry_out(arguments)
    except InputError as error:
        say(f"apportion: error: {error}", sys.stderr)
        return ExitStatus.BAD_INPUT
    except KeyboardInterrupt:
        say("apportion: interrupted", sys.stderr)
        return ExitStatus.INTERRUPTED
    except MemoryError:
        say("apportion: error: Out of memory. Try a smaller --batch-size, or fewer inputs or outputs.", sys.stderr)
        return ExitStatus.BAD_INPUT
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        say(
            f"apportion: internal error: {type(error).__name__}: {error}\n"
            "Please report it, with the traceback that `python -X dev -m apportion ...` prints.",
            sys.stderr,
        )
        return ExitStatus.FAULT
