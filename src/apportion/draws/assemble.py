"""From tables whose columns have roles to checked `Draws`: the rows that count, in order of chain and draw."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from apportion.arrays import Floats, Ints
from apportion.draws.draws import Draws, Origin
from apportion.draws.order import interleaved_walkers, is_nested_run
from apportion.draws.roles import Roles, log_base
from apportion.draws.rows import only_draws
from apportion.draws.tables import LEAVE_OUT, Table, float_column, input_column
from apportion.errors import InputError
from apportion.names import count_of, list_names, quote
from apportion.randomness import stream

_FEWEST_ROWS_OF_A_COUNTER = 10


def assemble(tables: Sequence[Table], burn_in: float = 0) -> Draws:
    """Check the tables and stack them, each as one or more chains of its own."""
    for table in tables:
        if table.frame.empty:
            raise InputError(f"There are no draws in {table.source}: it has column names but no rows.")
    tables = [only_draws(table) for table in tables]
    first = tables[0]
    for table in tables:
        _require_same_columns(first, table)
    draws = _stacked(tables)
    notes = list(draws.notes)
    if burn_in:
        draws, note = _without_burn_in(draws, burn_in)
        notes.append(note)
    elif first.has_burn_in:
        notes.append("Burn-in is not marked in this format. If you know its length, use `burn_in=` (`--burn-in`).")
    if first.roles.chain is None and (walkers := interleaved_walkers(draws.values[draws.chains == 0])) > 1:
        draws = _by_walker(draws, walkers)
        notes.append(f"The rows of {walkers:,} chains take turns, as emcee's walkers do. Took them as chains.")
    if first.roles.weight:
        weights = _weights(tables, draws.source_rows)
        notes.append(f"Weighted the draws by {quote(first.roles.weight)}.")
        if weightless := int((weights == 0).sum()):
            draws = draws.take(weights > 0)
            notes.append(f"Dropped {count_of(weightless, 'row')} of zero weight.")
        draws = replace(draws, weights=weights[weights > 0])
        if not draws.chains[-1] and is_nested_run(draws.values, weights[weights > 0]):
            draws = _reordered(draws, stream(0, "nested run").permutation(len(draws)), draws.chains)
            notes.append("The rows follow their weights, as a nested sampler's do, and are no chain. Shuffled them.")
    draws = _with_origin(_renumbered(draws), tables)
    sources = first.source if len(tables) == 1 else count_of(len(tables), "file")
    summary = f"Read {draws.describe()} from {sources}."
    return replace(draws, variables=first.variables, notes=(summary, *dict.fromkeys(notes), *_column_notes(draws)))


def require_burn_in(burn_in: object) -> None:
    number = float(burn_in) if isinstance(burn_in, Real) and not isinstance(burn_in, bool) else np.nan
    if not (0 <= number < 1 or (number >= 1 and number.is_integer())):
        raise InputError(
            f"`burn_in` is a whole number of draws to drop from each chain, or a share below 1; got {burn_in!r}."
        )


def _stacked(tables: Sequence[Table]) -> Draws:
    names = tables[0].roles.inputs
    starts = np.cumsum([0, *(len(table.frame) for table in tables)])
    values, categories = np.empty((starts[-1], len(names))), {}
    for position, name in enumerate(names):
        values[:, position], found = input_column(tables, name)
        if found is not None:
            categories[name] = found

    chains, order, notes = [], [], []
    labels: list[str] = []
    for table, start in zip(tables, starts, strict=False):
        arranged = arrange_chains(table.frame, table.roles, values[start : start + len(table.frame)], table.locate)
        chains.append(arranged.chains + len(labels))
        order.append(arranged.order + start)
        if len(tables) == 1:
            labels += arranged.labels
        else:
            labels += [
                f"{label} of {table.source}" if arranged.chains[-1] else table.source for label in arranged.labels
            ]
        notes += [*table.notes, *table.roles.notes, *arranged.notes]

    source_rows = np.concatenate(order)
    moved = (np.diff(source_rows) < 0).any()
    return Draws(
        names,
        values[source_rows] if moved else values,
        np.concatenate(chains),
        notes=tuple(notes),
        chain_labels=tuple(labels),
        source_rows=source_rows,
        categories=categories,
        files={name: digest for table in tables for name, digest in table.files.items()},
        ensemble=len(tables) == 1 and (tables[0].ensemble or str(tables[0].roles.chain).lower() == "walker"),
    )


def _reordered(draws: Draws, order: Ints, chains: Ints) -> Draws:
    weights, rows = (None if part is None else part[order] for part in (draws.weights, draws.source_rows))
    return replace(draws, values=draws.values[order], chains=chains, weights=weights, source_rows=rows)  # type: ignore[arg-type]


def _by_walker(draws: Draws, walkers: int) -> Draws:
    steps = np.arange(len(draws)) - np.searchsorted(draws.chains, draws.chains)
    chains = np.unique(draws.chains * walkers + steps % walkers, return_inverse=True)[1]
    order = np.argsort(chains, kind="stable")
    return replace(_reordered(draws, order, chains[order]), chain_labels=(), ensemble=not draws.chains[-1])


def _with_origin(draws: Draws, tables: Sequence[Table]) -> Draws:
    """So far, `source_rows` has counted only the rows that the tables kept."""
    starts = np.cumsum([0, *(len(table.source_index) for table in tables)])
    kept = np.concatenate([table.source_rows + start for table, start in zip(tables, starts, strict=False)])
    origin = Origin(pd.RangeIndex(starts[-1]), pd.DataFrame(index=pd.unique(kept)))
    if len(tables) == 1:
        labels = tables[0].frame.filter(tables[0].roles.labels).set_axis(pd.Index(kept))
        origin = Origin(tables[0].source_index, labels[~labels.index.duplicated()])
    rows = kept[draws.source_rows]
    return replace(draws, origin=origin, source_rows=None if np.array_equal(rows, np.arange(starts[-1])) else rows)


def _require_same_columns(first: Table, other: Table) -> None:
    for has, lacks in ((first, other), (other, first)):
        present = set(lacks.roles.numbers)
        if missing := [name for name in has.roles.numbers if name not in present]:
            raise InputError(
                f"{has.source} has {list_names(missing)}, which {lacks.source} lacks. Files read together must be "
                "chains of one fit; to use only the columns that they share, name them with `select=` (`--inputs`)."
            )


def _without_burn_in(draws: Draws, burn_in: float) -> tuple[Draws, str]:
    lengths = np.bincount(draws.chains)
    if burn_in >= lengths.min():
        raise InputError(
            f"A burn-in of {burn_in:,.0f} leaves nothing of chain {draws.chain_labels[lengths.argmin()]}, which has "
            f"{count_of(int(lengths.min()), 'draw')}. It counts saved draws, not iterations: lower it."
        )
    # The rounding keeps 0.29 of 100 draws from being 28.999...
    dropped = np.floor(np.round(burn_in * lengths, 6)) if burn_in < 1 else np.full(len(lengths), burn_in)
    firsts = np.cumsum(lengths) - lengths + dropped
    amount = f"{100 * burn_in:g}%" if burn_in < 1 else count_of(int(burn_in), "draw")
    return draws.take(
        np.arange(len(draws)) >= firsts[draws.chains]
    ), f"Dropped the first {amount} of each chain as burn-in."


def _weights(tables: Sequence[Table], rows: Ints | None) -> Floats:
    name = str(tables[0].roles.weight)
    base = log_base(name)
    least = -np.inf if base else 0.0
    columns = [float_column(table, name) for table in tables]
    for table, column in zip(tables, columns, strict=True):
        if (bad := np.flatnonzero(~((column >= least) & (column < np.inf)))).size:
            raise InputError(
                f"The weight {quote(name)} is {column[bad[0]]} on {table.locate(int(bad[0]))}. Weights must be finite "
                "and not negative. If these are logarithms of weights, name the column `log_weight`."
            )
    weights = np.concatenate(columns)[rows]
    if weights.max() == least:
        raise InputError(f"Every weight in {quote(name)} is zero. Check that this is the right column.")
    return np.exp(np.log(base) * (weights - weights.max())) if base else weights


def _renumbered(draws: Draws) -> Draws:
    """Number each category by its first appearance among the rows that are left, in the order they now have."""
    categories = {}
    for name, labels in draws.categories.items():
        position = draws.names.index(name)
        draws.values[:, position], used = pd.factorize(draws.values[:, position])
        categories[name] = [labels[int(code)] for code in used]
    return replace(draws, categories=categories)


def _column_notes(draws: Draws) -> list[str]:
    names = np.array(draws.names, dtype=object)
    notes = [
        f"Took {quote(name)} as categorical, with the labels {list_names([str(label) for label in labels])}."
        for name, labels in draws.categories.items()
        if len(labels) > 1
    ]
    # Not every step need be 1: a counter may start again with each chain.
    counts = (draws.values[1:] == draws.values[:-1] + 1).sum(axis=0) > 0.8 * len(draws)
    counting = [name for name in names[counts] if name not in draws.categories]
    if constant := list(names[(draws.values == draws.values[0]).all(axis=0)]):
        notes.append(f"The same in every draw, and kept in case the model needs it: {list_names(constant)}.")
    if len(draws) >= _FEWEST_ROWS_OF_A_COUNTER and counting:
        notes.append(f"Kept {list_names(counting)} as an input, though it only counts the rows. {LEAVE_OUT}")
    return notes


class Arrangement(NamedTuple):
    order: Ints
    chains: Ints  # Of the rows once in that order.
    labels: list[str]
    notes: list[str]


def arrange_chains(frame: pd.DataFrame, roles: Roles, values: Floats, locate: Callable[[int], str]) -> Arrangement:
    """Group the rows by the chain column, and sort each chain by the draw counters."""
    # R's packages write NA throughout a label that does not apply.
    given = {name: _checked_label(frame[name], locate) for name in roles.labels if frame[name].notna().any()}
    counters = [given[name].to_numpy() for name in roles.counters if name in given and given[name].dtype.kind == "f"]
    chains: Ints = np.zeros(len(frame), dtype=np.intp)
    labels, notes = ["1"], []
    if roles.chain in given:
        column = given[roles.chain]
        numbered = column.dtype.kind == "f"
        chains, found = pd.factorize(column, sort=numbered)
        labels = [str(int(label) if numbered else label) for label in found]
    elif roles.chain is None and len(counters) == 1 and _restarts(counters[0]):
        chains = np.cumsum(counters[0] == counters[0][0]) - 1
        labels = [str(chain + 1) for chain in range(chains[-1] + 1)]
        notes.append("Began a new chain wherever the count of draws starts again.")

    order = np.lexsort([*counters, chains])
    if (np.diff(order) < 0).any():
        notes.append("Put the rows in order of chain and draw.")
    if counters:
        _require_one_row_per_draw(np.column_stack([chains, *counters])[order], values, order, locate)
    return Arrangement(order, chains[order], labels, notes)


def _checked_label(column: pd.Series, locate: Callable[[int], str]) -> pd.Series:
    """The label as whole numbers, or else as text. A mixture is a sign of a row that is no draw, such as a total."""
    codes, distinct = pd.factorize(column)
    numbers = pd.to_numeric(np.asarray(distinct, dtype=object), errors="coerce").astype(float)[codes]
    is_text = np.isnan(numbers)
    mostly_text = is_text.mean() > 0.5
    bad = codes < 0 if mostly_text else (codes < 0) | ~np.isfinite(numbers) | (numbers != np.round(numbers))
    if bad.any():
        row = int(bad.argmax())
        found = "is missing" if codes[row] < 0 else f"holds {quote(str(column.iloc[row]))}"
        raise InputError(
            f"Column {quote(str(column.name))} {found} on {locate(row)}, but a column of that name numbers the chains "
            "or draws. Correct or remove the row; if the column is an input, rename it."
        )
    return column.astype(str) if mostly_text else pd.Series(numbers)


def _restarts(counter: Floats) -> bool:
    """Whether a counter runs 1, 2, 3, 1, 2, 3, as it does in chains stacked without a chain column."""
    falls = np.flatnonzero(np.diff(counter) <= 0) + 1
    return bool(falls.size and (counter[falls] == counter[0]).all() and (np.diff(falls, prepend=0) > 1).all())


def _require_one_row_per_draw(keys: Floats, values: Floats, order: Ints, locate: Callable[[int], str]) -> None:
    """Resampling repeats whole rows, which is fine. Different values under one label are not."""
    repeats = np.flatnonzero((keys[1:] == keys[:-1]).all(axis=1))
    clashes = repeats[(values[order[repeats]] != values[order[repeats + 1]]).any(axis=1)]
    if clashes.size:
        first, second = order[clashes[0] : clashes[0] + 2]
        raise InputError(
            f"The same chain and draw has different values on {locate(int(first))} and {locate(int(second))}. "
            "If the table is in long form, call the columns of names and numbers `variable` and `value`, or pivot it. "
            "If it joins several runs, give each its own number in a `chain` column."
        )
