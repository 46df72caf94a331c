"""What the command line hands back to the shell."""

import os
import shlex
import sys
from collections.abc import Sequence
from enum import IntEnum
from typing import TextIO


class ExitStatus(IntEnum):
    DONE = 0
    FAULT = 1
    BAD_INPUT = 2
    WITHHELD = 3
    MORE_RUNS = 4
    INTERRUPTED = 130


def say(text: str, stream: TextIO | None = None) -> None:
    """Print, even where the stream cannot encode the text or its reader has gone, as `head` does."""
    stream = stream or sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:
        # Otherwise Python fails on the same pipe again as it exits, and changes the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def as_typed(words: Sequence[str]) -> str:
    """A command, quoted for this platform's shell."""
    if sys.platform == "win32":
        from subprocess import list2cmdline

        return list2cmdline(words)
    return shlex.join(words)
