"""Runs that fail: stopping at them, and telling the user which they were, and where."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.draws import list_names
from apportion.errors import FailedRunsError, ModelError
from apportion.models import Runner

Failures = Literal["stop", "drop"]


def run_rows(run: Runner, rows: pd.DataFrame, failures: Failures) -> pd.DataFrame:
    """With "drop", an exception fails only the runs of its batch, unless no run is then left."""
    outputs = run(rows, errors="raise" if failures == "stop" else "fail")
    if run.last_error and outputs.isna().any(axis=1).all():
        raise ModelError(f"Every run failed. The last raised {run.last_error}")
    return outputs


def as_numbers(rows: pd.DataFrame) -> Floats:
    """Rows as the functions below take them, with any labels numbered."""
    return rows.apply(lambda own: own if own.dtype.kind in "biuf" else pd.factorize(own)[0]).to_numpy(float)


def refuse_failures(
    names: Sequence[str], rows: Floats, output_names: Sequence[str], outputs: Floats, failures: Failures
) -> None:
    """Stop at runs that gave no number, unless the user opted to drop them and some are left."""
    failed = np.isnan(outputs).any(axis=1)
    if failed.any() and (failures == "stop" or failed.all()):
        remedy = (
            "Check the model and the inputs' units."
            if failed.all()
            else 'Repair the model or, for results given that it succeeds, pass failures="drop" (--drop-failed).'
        )
        raise FailedRunsError(f"{describe_failures(names, rows, output_names, outputs)} {remedy}")


def describe_failures(names: Sequence[str], rows: Floats, output_names: Sequence[str], outputs: Floats) -> str:
    """A few sentences: how many runs gave no number, in which outputs, and in which region of the inputs."""
    missing = np.isnan(outputs)
    failed = np.asarray(missing.any(axis=1))
    text = f"The model gave no number on {failed.sum():,} of {len(rows):,} runs ({_percent(failed.mean())})"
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
        f"Where {label} is {'above' if sign > 0 else 'below'} {sign * edge:.3g}, {_percent(failed[inside].mean())} of "
        f"the runs failed; elsewhere {_percent(failed[~inside].mean())}."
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


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 or share == 0 else f"{share:.2%}"
