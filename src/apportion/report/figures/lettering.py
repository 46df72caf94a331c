"""Users' text in a figure: never mathematics, and never a glyph that no font has."""

from functools import cache, lru_cache
from typing import Any

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

from apportion.wording import escape_unless, inert, shorten

FAMILY = "DejaVu Sans"  # ships with Matplotlib
INK = "#222222"
QUIET = "#666666"
SIZE = 9.0
WIDEST = 2.0  # no letter is wider, in ems


def lettering(text: str, *, size: float = SIZE, room: float = float("inf"), color: str = INK) -> dict[str, Any]:
    """Properties of a Matplotlib `Text` that shows `text` literally, in at most `room` inches."""
    text = escape_unless(inert(text), lambda character: _family_with(character) is not None)
    if len(text) * WIDEST * size / 72 > room:
        text = shorten(text, room, lambda part: _inches(part, size))
    return {"text": text, "fontproperties": _font(text, size), "color": color, "parse_math": False, "usetex": False}


def width(text: str, *, size: float = SIZE, room: float = float("inf")) -> float:
    """The inches that `lettering` makes `text` take."""
    return _inches(lettering(text, size=size, room=room)["text"], size)


@lru_cache(4096)
def _inches(text: str, size: float) -> float:
    return text_to_path.get_text_width_height_descent(text, _font(text, size), ismath=False)[0] / 72 if text else 0.0


def _font(text: str, size: float) -> FontProperties:
    families = dict.fromkeys([FAMILY, *(_family_with(character) or FAMILY for character in text)])
    return FontProperties(family=list(families), size=size, weight="normal", style="normal")


@cache
def _family_with(character: str) -> str | None:
    """The first font family that can draw `character`."""
    if character.isascii() or ord(character) in _code_points(FAMILY):
        return FAMILY
    upright = {font.name for font in fontManager.ttflist if font.style == "normal" and font.weight == 400}
    # Last Resort draws a box for everything, and TeX's fonts keep other symbols at these code points.
    usable = sorted(name for name in upright if not name.startswith(("Last Resort", "LastResort", ".", "cm")))
    return next((name for name in usable if ord(character) in _code_points(name)), None)


@cache
def _code_points(family: str) -> frozenset[int]:
    try:
        font = get_font(findfont(FontProperties(family=[family], weight="normal", style="normal")))
    except (OSError, RuntimeError):  # a font that was removed, or that FreeType cannot read
        return frozenset()
    return frozenset(font.get_charmap())
