"""A report as HTML that needs no other file."""

import base64
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from apportion.report.sections import Exhibit, Outline
from apportion.report.wording import inert


def fragment(outline: Outline) -> str:
    """The tables and their interpretation, for a notebook."""
    return _templates().get_template("fragment.html").render(report=outline)


def page(outline: Outline, figures: Sequence[tuple[Exhibit, bytes]]) -> str:
    """A whole page: the findings, then each exhibit with its PNG embedded, then the audit trail."""
    embedded = [(exhibit, base64.b64encode(png).decode()) for exhibit, png in figures]
    return _templates().get_template("page.html").render(report=outline, figures=embedded)


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("apportion.report"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else inert(str(value)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
