"""Which of a table's rows are draws, and what they weigh: no summaries, no marked warm-up, no tempered rows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.draws.tables import Table
from apportion.errors import InputError
from apportion.names import count_of, quote

_STATISTIC = (
    r"mean|average|avg|median|sd|s\.d|std|stdev|st\.? ?dev|std\.? ?(dev|err(or)?)|standard (deviation|error)|se|sem|var"
    r"|variance|cv|min(imum)?|max(imum)?|sum|total|count|iqr|lower|upper|[lu]?cr?[il]|summary|statistics?|quartile"
    r"|(per)?centile|quantile|[pq]\d+|deterministic|base ?case"
)
_SUMMARY = re.compile(rf"(?<![^\s(_-])({_STATISTIC})(?![^\W_])|^[\d.,]+ ?%(?!\d)|^n$", re.IGNORECASE)
_MOST_SUMMARY_ROWS, _MOST_SPREADSHEET_ROWS, _COMPARED_COLUMNS = 14, 200_000, 6
_SHARES = np.array([0.5, 1, 2.5, 5, 10, 20, 25, 50, 75, 80, 90, 95, 97.5, 99, 99.5]) / 100
_BY_CHANCE = 1e-5  # The most that draws may stand of matching the statistics so well.
# Each statistic that is tried is one more chance to match. The three that sheets most often have are charged less.
_TRIES = np.r_[4, 4, 4, np.full(7 + 2 * len(_SHARES), 100)]
_UNMATCHED = 10  # The charge for a row among the summaries that matches nothing.
_FEWEST_ROWS = 10
_TINY = 1e-300

_WARM = {"1", "true", "yes", "warmup", "burnin", "tune", "tuning", "adaptation"}
_SAMPLING = {"0", "false", "no", "sample", "samples", "sampling", "posterior"}
_MOST_BODY_WEIGHT_CV = 0.7
_SAY_WHICH = (
    "If it holds the draws' weights, pass `weights={0!r}` (`--weights {0}`). "
    "If it does not, pass `weights=False` (`--no-weights`)."
)


def is_summary_label(text: str) -> bool:
    return bool(_SUMMARY.search(text.strip()))


def only_draws(table: Table) -> Table:
    """The table without the rows that are not draws, and with every column's role settled."""
    if table.roles.chain is None and 2 * _FEWEST_ROWS <= len(table.frame) <= _MOST_SPREADSHEET_ROWS:
        table = _without_summaries(table)
    for name, role in table.roles.unsure.items():
        if name in table.frame:
            table = {"counter?": _settle_counter, "warm-up?": _settle_flag, "weight?": _settle_weight}[role](
                table, name
            )
    for name in table.roles.counters:
        if name in table.frame and (early := _numbers(table.frame[name]) < 0).any():
            table = _without(table, early, f"of warm-up, whose {quote(name)} is negative")
    if table.roles.temperature:
        name, coldest = table.roles.temperature
        levels = _numbers(table.frame[name])
        coldest = int(np.nanmax(levels, initial=0)) if coldest is None else coldest
        table = _without(
            table, levels != coldest, f"that were tempered: the posterior is where {quote(name)} is {coldest}"
        )
    if not table.roles.inputs:
        raise InputError(f"There are no inputs in {table.source}: its columns only describe the sampling.")
    return table


def _numbers(column: pd.Series) -> Floats:
    """With NaN for whatever is not a number."""
    if column.dtype.kind not in "biuf":
        column = pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce")
    return column.to_numpy(float, na_value=np.nan)


def _without(table: Table, dropped: Bools, kind: str) -> Table:
    if dropped.all():
        raise InputError(f"{table.source} has only rows {kind}. Run the sampler for longer.")
    return table.only(~dropped, f"Dropped {count_of(int(dropped.sum()), 'row')} {kind}.") if dropped.any() else table


def _no_input(table: Table, name: str, *notes: str) -> Table:
    roles = replace(table.roles, inputs=tuple(other for other in table.roles.inputs if other != name))
    return replace(table, roles=roles, notes=(*table.notes, *notes))


def _settle_counter(table: Table, name: str) -> Table:
    """A counter rises in equal steps, or at least never repeats within a chain."""
    roles, column = table.roles, table.frame[name]
    numbers = _numbers(column)
    if (
        len(column) < _FEWEST_ROWS
        or np.isinf(numbers).any()
        or (np.floor(numbers) < numbers).any()
        or column.isna().all()
    ):
        return table
    steps = np.diff(numbers)
    is_regular = (usual := np.median(steps)) > 0 and np.mean(steps == usual) > 0.8
    if not is_regular and table.frame.duplicated([roles.chain, name] if roles.chain else name).any():
        return table
    gaps = np.diff(np.unique(numbers))
    # Random identifiers say nothing of the order of the draws.
    if not roles.counters and (
        is_regular or (gaps.size and np.mean(gaps == gaps.min()) > 0.8) or np.isnan(numbers).all()
    ):
        table = replace(table, roles=replace(roles, counters=(name,)))
    return _no_input(table, name, f"Used {quote(name)} only to label the rows.")


def _settle_flag(table: Table, name: str) -> Table:
    codes, values = pd.factorize(table.frame[name], use_na_sentinel=False)
    words = [re.sub(r"\.0$|[ _-]", "", str(value).lower()) for value in values[:4]]
    # A phase or a stage may well be numbered from 0.
    if not set(words) <= _WARM | _SAMPLING or (name.lower() in ("phase", "stage") and min(map(len, words)) < 4):
        return table
    warm = np.isin(codes, [code for code, word in enumerate(words) if word in _WARM])
    if not table.roles.counters and np.diff(warm).sum() > max(len(warm) / 10, _FEWEST_ROWS):
        return table  # It comes and goes, so it is an input.
    return _without(_no_input(table, name), warm, f"of warm-up, marked by {quote(name)}")


def _settle_weight(table: Table, name: str) -> Table:
    """A column such as `weight` may hold the draws' weights, or a body's."""
    numbers, roles = _numbers(table.frame[name]), table.roles
    if not (np.isfinite(numbers).all() and 0 <= numbers.min() < numbers.max()):
        return table
    if roles.weight is None and len(numbers) >= _FEWEST_ROWS and abs(numbers.sum() - 1) < 1e-3:
        table = replace(table, frame=table.frame.assign(**{name: numbers}), roles=replace(roles, weight=name))
        return _no_input(table, name, f"Took {quote(name)} for weights, since it sums to 1.")
    is_uneven = (
        len(numbers) >= _FEWEST_ROWS and numbers.std() > _MOST_BODY_WEIGHT_CV * numbers.mean() and name.lower() != "w"
    )
    if name not in roles.inputs or is_uneven or roles.weight:
        raise InputError(
            f"Column {quote(name)} of {table.source} could be weights or an input. {_SAY_WHICH.format(name)}"
        )
    note = f"Kept {quote(name)} as an input. If it holds the draws' weights, name it with `weights=` (`--weights`)."
    return replace(table, notes=(*table.notes, note))


def _without_summaries(table: Table) -> Table:
    """Spreadsheets have rows of means and percentiles above or below the draws, often with no label."""
    frame = table.frame
    dropped = np.zeros(len(frame), bool)
    ends = np.r_[:_MOST_SUMMARY_ROWS, -_MOST_SUMMARY_ROWS:0]
    for labels in (table.index, pd.Index(frame.iloc[:, 0])):
        if labels is not None and labels.dtype.kind == "O" and len(labels) == len(frame) and labels.is_unique:
            dropped[ends] |= [isinstance(label, str) and is_summary_label(label) for label in labels[ends]]
    if not dropped[len(frame) // 2] and dropped.any() and not dropped[ends].all():
        return _without(table, dropped, "labelled as summaries of the draws")
    names = [name for name in table.roles.inputs if name not in table.roles.unsure and frame[name].dtype.kind == "f"]
    values = frame[names[: 5 * _COMPARED_COLUMNS]].to_numpy(float, na_value=np.nan)
    body = values[_MOST_SUMMARY_ROWS // 2 : -_MOST_SUMMARY_ROWS // 2]
    usable = (np.abs(np.nan_to_num(values)) < 1e100).all(axis=0) & (body != body[:1]).any(axis=0)
    values, dropped = values[:, np.flatnonzero(usable)[:_COMPARED_COLUMNS]], np.zeros(len(frame), bool)
    for step in (1, -1):
        if values.size and (count := _summaries_at_end(values[::step])):
            dropped[::step][-count:] = True
            place = table.locate(int(dropped.argmax()))
            return _without(table, dropped, f"holding the others' mean, spread or percentiles, from {place}")
    return table


def _summaries_at_end(values: Floats) -> int:
    """How many rows at the end are statistics of those before, to the digits given."""
    digits = _last_digits(values[-_MOST_SUMMARY_ROWS:])
    rounding = np.nanmin(_last_digits(values[len(values) // 2 :][:5]), axis=0, initial=1)
    reach = _reach(values)[:, None]
    best, least = 0, _BY_CHANCE
    for count in range(1, min(_MOST_SUMMARY_ROWS, len(values) - _FEWEST_ROWS) + 1):
        body, rows = values[:-count], values[-count:, None]
        statistics = np.array([*_statistics(body)])
        slack = (digits[-count:, None] + rounding) / 2 + 1e-4 * np.abs(statistics - statistics[0])
        chances = (np.minimum(2 * slack, reach[-count:]) / reach[-count:]).prod(axis=2, where=~np.isnan(rows))
        matches = ((np.abs(rows - statistics) <= slack) | np.isnan(rows)).all(axis=2)
        chances = np.where(matches, np.minimum(chances * _TRIES, _UNMATCHED), _UNMATCHED)
        for row, statistic in np.argwhere(chances < 1):  # Where values repeat, a draw can match as well.
            if (np.abs(body - statistics[statistic]) <= slack[row, statistic]).all(axis=1).any():
                chances[row, statistic] = 1
        chances[pd.Index(chances.argmin(axis=1)).duplicated()] = _UNMATCHED  # No statistic comes twice.
        if (chance := chances.min(axis=1).prod()) < least:
            best, least = count, chance
    return best


def _reach(values: Floats) -> Floats:
    """How widely each of the last rows could have landed as a draw, given the row before and its earlier columns."""
    middle = values[_MOST_SUMMARY_ROWS // 2 : -_MOST_SUMMARY_ROWS // 2][:1_000]
    middle, last = middle[~np.isnan(middle).any(axis=1)], values[-_MOST_SUMMARY_ROWS - 1 :]
    if len(middle) <= values.shape[1] + 1:
        return np.full_like(last[1:], _TINY)
    steps = np.diff(middle, axis=0)
    unexplained = np.abs(np.diag(np.linalg.qr(steps, mode="r"))) / np.maximum(np.linalg.norm(steps, axis=0), _TINY)
    jumps = np.minimum(np.abs(np.diff(last, axis=0)), np.abs(last[1:] - np.median(middle, axis=0)))
    return np.maximum(unexplained * np.fmax(jumps, np.median(np.abs(steps), axis=0)), _TINY)


def _statistics(body: Floats) -> Iterator[Floats]:
    count, ordered = len(body), np.sort(body.T, axis=1)
    mean, spread = body.mean(axis=0), body.std(axis=0)
    sd = spread * np.sqrt(count / (count - 1))
    yield from (mean, spread, sd, spread**2, sd**2, sd / np.sqrt(count), count * mean, np.full_like(mean, count))
    places = np.r_[0, count - 1, _SHARES * (count - 1), _SHARES * (count + 1) - 1]  # Excel has both kinds.
    yield from np.transpose([np.interp(places, np.arange(count), column) for column in ordered])


def _last_digits(values: Floats) -> Floats:
    """What 1 in the last printed digit of each value is worth."""
    places = [Decimal(repr(value)).normalize().as_tuple().exponent for value in np.nan_to_num(values).ravel().tolist()]
    return 10.0 ** np.minimum(np.reshape(places, values.shape), 0)
