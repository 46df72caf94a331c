"""Showing the planned runs, how many are done, and the time left."""

import html
import sys
import time
from datetime import timedelta
from typing import Any, Protocol, TextIO


class Progress:
    """Progress on a terminal or in a notebook. `shown` forces it on or off."""

    def __init__(self, shown: bool | None) -> None:
        self._display = _choose_display(shown)
        self._planned = self._done = self._later = 0
        self._started = 0.0

    def status(self, text: str) -> None:
        """Show work of unknown length."""
        if self._display:
            self._display.show(text, None, "")

    def begin(self, planned: int, later: int = 0) -> None:
        """Start a round of runs. The next round goes on the same bar if `later` runs are sure to follow."""
        if not self._later:
            self._done, self._started = 0, time.monotonic()
        self._planned, self._later = self._done + planned + later, later
        self.advance(0)

    def advance(self, runs: int) -> None:
        """Count finished runs."""
        self._done += runs
        if not self._display or not self._planned:
            return
        detail = f"{self._done:,} done"
        if 0 < self._done < self._planned:
            seconds_left = (time.monotonic() - self._started) * (self._planned / self._done - 1)
            detail += f", {timedelta(seconds=round(seconds_left))} left"
        self._display.show(f"Running the model {self._planned:,} times", self._done / self._planned, detail)

    def close(self) -> None:
        """Take the display away."""
        if self._display:
            self._display.close()


class _Display(Protocol):
    def show(self, title: str, fraction: float | None, detail: str) -> None: ...

    def close(self) -> None: ...


def _choose_display(shown: bool | None) -> _Display | None:
    if shown is not None and not shown:
        return None
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _Notebook(ipython.display)
    if _is_terminal(sys.stderr):
        return _Terminal()
    return _Log() if shown else None


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


class _Terminal:
    def __init__(self) -> None:
        from rich import console, progress

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[detail]}"),
            console=console.Console(stderr=True),
            transient=True,
            # What the model prints must still reach a file or pipe, not be moved above the bar.
            redirect_stdout=_is_terminal(sys.stdout),
        )
        self._bar.start()

    def show(self, title: str, fraction: float | None, detail: str) -> None:
        if fraction and self._bar.task_ids:
            self._bar.update(self._bar.task_ids[0], completed=fraction, detail=detail)
            return
        # A new stage needs a new task: one that has had a total cannot go back to pulsing.
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
        self._bar.add_task(title, total=None if fraction is None else 1, detail=detail)

    def close(self) -> None:
        self._bar.stop()


class _Notebook:
    """Plain HTML, because Rich's live display needs ipywidgets in a notebook."""

    _SECONDS_BETWEEN_UPDATES = 0.1

    def __init__(self, display: Any) -> None:
        self._handle = display.display({"text/plain": ""}, raw=True, display_id=True)
        self._updated = 0.0

    def show(self, title: str, fraction: float | None, detail: str) -> None:
        if fraction and time.monotonic() - self._updated < self._SECONDS_BETWEEN_UPDATES:
            return
        self._updated = time.monotonic()
        bar = "<progress></progress>" if fraction is None else f'<progress value="{fraction:.3f}"></progress>'
        content = {"text/html": f"{html.escape(title)} {bar} {detail}", "text/plain": f"{title} {detail}"}
        self._handle.update(content, raw=True)

    def close(self) -> None:
        self._handle.update({"text/plain": ""}, raw=True)


class _Log:
    """For a file or pipe: a line per stage, and per tenth of a round."""

    def __init__(self) -> None:
        self._last: tuple[str, int] | None = None

    def show(self, title: str, fraction: float | None, detail: str) -> None:
        step = (title, int(10 * (fraction or 0)))
        if step != self._last:
            print(f"{title}: {detail}" if detail else title, file=sys.stderr, flush=True)
        self._last = step

    def close(self) -> None:
        pass
