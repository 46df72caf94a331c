"""The files of an output folder that are meant for people."""

from contextlib import suppress
from pathlib import Path

from apportion.files import write_atomically
from apportion.report import html, tables
from apportion.report.findings import Findings


def write_reports(findings: Findings, folder: Path, *, withheld: bool = False) -> None:
    """Write indices.csv, indices.png and report.html. If drawing fails, the other two are still written."""
    write_atomically(folder / "indices.csv", tables.to_csv(findings, withheld=withheld).encode())
    png = None
    try:
        from apportion.report import figures

        png = figures.plot(findings, withheld=withheld).png()
        write_atomically(folder / "indices.png", png)
    except BaseException:
        # An earlier study's figure must not pass for this one's.
        with suppress(OSError):
            (folder / "indices.png").unlink()
        raise
    finally:
        write_atomically(folder / "report.html", html.page(findings, png, withheld=withheld).encode())
