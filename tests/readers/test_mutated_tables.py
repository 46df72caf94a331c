"""However a table is written or damaged, reading gives the right numbers or an InputError."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from apportion import InputError

QUICK = settings(derandomize=True, max_examples=120, deadline=None, database=None)
NUMBERS = st.floats(-1e9, 1e9).map(lambda number: number + 1 / 3)
TABLES = st.integers(2, 4).flatmap(
    lambda width: st.lists(st.lists(NUMBERS, min_size=width, max_size=width), min_size=3, max_size=8)
)
NAMES = ("a", "b[1,2]", "k_el", "λ")


@st.composite
def written(draw):
    """A table's values, its separator, and its header and rows as lists of cells."""
    values = draw(TABLES)
    separator = draw(st.sampled_from(",;\t "))
    mark = "." if separator == "," else draw(st.sampled_from(".,"))
    header = [f'"{name}"' for name in NAMES[: len(values[0])]]
    rows = [[f"{value:.17e}".replace(".", mark) for value in row] for row in values]
    row_names = draw(st.sampled_from([None, [], ['""'], ["draw"]]))
    if row_names is not None:
        header = row_names + header
        rows = [[f'"{number}"', *row] for number, row in enumerate(rows, start=1)]
    return values, separator, header, rows


def as_text(separator, rows, end="\n"):
    return "".join(separator.join(row) + end for row in rows)


@QUICK
@given(written(), st.sampled_from(["\n", "\r\n", "\r", "\n\n"]), st.sampled_from(["", "\ufeff", "Draws of run 2\n\n"]))
def test_any_dialect_reads_back(read, table, end, start):
    values, separator, header, rows = table
    draws = read(start + as_text(separator, [header, *rows], end))
    assert (draws.names, draws.values.tolist()) == (NAMES[: len(values[0])], values)


@QUICK
@given(written(), st.data())
def test_a_damaged_cell_never_changes_the_table(read, table, data):
    values, separator, header, rows = table
    row = data.draw(st.sampled_from(rows))
    position = data.draw(st.integers(0, len(row) - 1))
    cell = row[position]
    row[position : position + 1] = data.draw(
        st.sampled_from([[], [cell, cell], [""], ["NA"], ["oops"], ["#REF!"], [f'"{cell}'], [f"{cell}%"], [f" {cell}"]])
    )
    with suppress(InputError):
        draws = read(as_text(separator, [header, *rows]))
        assert (draws.names, draws.values.tolist()) == (NAMES[: len(values[0])], values)


@QUICK
@given(st.lists(st.sampled_from([*'\n\n\n,,;\t "#[a1', "0.5", "2,5", "chain", "draw", "NA", "inf"]), max_size=25))
def test_any_text_gives_an_input_error_or_usable_draws(read, pieces):
    with suppress(InputError):
        assert read("".join(pieces)).diagnostics.ess >= 1
