"""A report as HTML that needs no other file."""

import base64
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from apportion.report.findings import Findings
from apportion.report.outline import outline


def fragment(findings: Findings) -> str:
    """The tables and their interpretation, for a notebook."""
    return _templates().get_template("findings.html").render(report=outline(findings), figure=None)


def page(findings: Findings, png: bytes | None, *, withheld: bool = False) -> str:
    """A whole page, with the figure embedded."""
    figure = base64.b64encode(png).decode() if png else None
    return _templates().get_template("page.html").render(report=outline(findings, withheld=withheld), figure=figure)


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("apportion.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
