"""The checks on a model's outputs: how many there may be, and which runs failed, and where."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.draws import list_names
from apportion.errors import InputError
from apportion.wording import percent

Failures = Literal["stop", "drop"]


MOST_INDICES = 300_000  # inputs times outputs


def require_size(inputs: int, outputs: int) -> None:
    if outputs * inputs > MOST_INDICES:
        raise InputError(
            f"{outputs:,} outputs of {inputs} inputs are too many: the limit is {MOST_INDICES // inputs:,}. "
            "Return fewer time points, or split the outputs between analyses."
        )


def describe_failures(table: pd.DataFrame, output_names: Sequence[str], outputs: Floats, *, given: bool = False) -> str:
    """A few sentences: how many runs gave no number, in which outputs, and in which region of the inputs."""
    names, missing = list(table.columns), np.isnan(outputs)
    rows = table.apply(lambda own: own if own.dtype.kind in "biuf" else pd.factorize(own)[0]).to_numpy(float)
    failed = np.asarray(missing.any(axis=1))
    source = "`outputs` has" if given else "The model gave"
    text = f"{source} no number on {failed.sum():,} of {len(rows):,} runs ({percent(failed.mean(), 2)})"
    if not missing.any(axis=0).all():
        text += f", in {list_names([output_names[j] for j in np.flatnonzero(missing.any(axis=0)).tolist()])}"
    sentences = [f"{text}."]
    if not failed.all():
        sentences.append(_region(names, rows, failed))
    shown = ", ".join(f"{name} = {value:.6g}" for name, value in list(zip(names, rows[failed][0], strict=True))[:8])
    return " ".join([*sentences, f"One of them has {shown}{', ...' if len(names) > 8 else ''}."])


def _region(names: Sequence[str], rows: Floats, failed: Bools) -> str:
    splits = [
        (*_best_split(sign * values, failed), sign, label)
        for label, values in _views(names, rows, failed)
        for sign in (1, -1)
    ]
    fit, edge, inside, sign, label = max(splits, key=lambda split: split[0] - 0.03 * split[4].count("`"))
    if fit < 0.3 or failed[inside].mean() < 1.5 * failed[~inside].mean():
        return "No one region of the inputs accounts for them."
    return (
        f"Where {label} is {'above' if sign > 0 else 'below'} {sign * edge:.3g}, {percent(failed[inside].mean(), 2)} "
        f"of the runs failed; elsewhere {percent(failed[~inside].mean(), 2)}."
    )


def _views(names: Sequence[str], rows: Floats, failed: Bools) -> Iterator[tuple[str, Floats]]:
    """Each input alone, and the linear combination of the two that best tells failures from successes."""
    yield from ((f"`{name}`", column) for name, column in zip(names, rows.T, strict=True))
    if len(names) == 1:
        return
    spreads = np.maximum(rows.std(axis=0), 1e-300)
    standard = (rows - rows.mean(axis=0)) / spreads
    pair = np.sort(np.argsort(np.abs(np.linalg.lstsq(standard, failed)[0]))[-2:])
    first, second = np.linalg.lstsq(standard[:, pair], failed)[0] / spreads[pair]
    if first:
        slope = float(f"{second / first:.2g}")
        factor = "" if abs(slope) == 1 else f"{abs(slope):g} "
        yield f"`{names[pair[0]]}` {'-' if slope < 0 else '+'} {factor}`{names[pair[1]]}`", rows[:, pair] @ [1, slope]


def _best_split(values: Floats, failed: Bools) -> tuple[float, float, Bools]:
    """The upper range of `values` that best matches the failures: its F1 score, its edge and its rows."""
    order = np.argsort(-values)
    scores = 2 * np.cumsum(failed[order]) / (np.arange(1, len(order) + 1) + failed.sum())
    scores = scores[:-1] * (np.diff(values[order]) < 0)
    best = int(scores.argmax())
    edge = (values[order[best]] + values[order[best + 1]]) / 2
    return float(scores[best]), float(edge), values > edge
