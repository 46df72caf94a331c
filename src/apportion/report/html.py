"""A report as HTML that needs no other file."""

import base64
import re
from collections.abc import Sequence
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from apportion.report.references import cited_in
from apportion.report.sections import Exhibit, Outline
from apportion.report.wording import inert


def fragment(outline: Outline) -> str:
    """The tables and their interpretation, for a notebook."""
    return _templates().get_template("fragment.html").render(report=outline)


def page(outline: Outline, figures: Sequence[tuple[Exhibit, bytes]]) -> str:
    """A whole page: the findings, then each exhibit with its PNG embedded, then the audit trail."""
    embedded = [(exhibit, base64.b64encode(png).decode()) for exhibit, png in figures]
    references = cited_in(outline.provenance.method)
    return _templates().get_template("page.html").render(report=outline, figures=embedded, references=references)


def _with_code(note: str) -> Markup:
    """Notes and methods put names between backticks, as error messages do."""
    return Markup(re.sub(r"(?<![^ (])`([^`]+)`(?![^ .,:;)])", r"<code>\1</code>", str(escape(inert(note)))))


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("apportion.report"),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else inert(str(value)),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["with_code"] = _with_code
    return environment
