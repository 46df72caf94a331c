"""The `raw_results` tables of PsN's bootstrap and sampling importance resampling (SIR): one row for each fit."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from apportion.draws.tables import ChooseColumns, Table, float_column, require_room
from apportion.errors import InputError
from apportion.names import count_of, list_names, quote
from apportion.readers.delimited import find_layout, read_columns
from apportion.readers.source import Source

# PsN's default filters: each column, the value that keeps a fit, and what is wrong with the others.
_FILTERS = (
    ("minimization_successful", 1, "whose minimisation failed"),
    ("estimate_near_boundary", 0, "with an estimate near a boundary"),
)
_REMEDY = "Check that the PsN run finished. If the rows are samples, not fits, save their parameters as a plain table."


def recognises(source: Source) -> bool:
    return _header_line(source) is not None


def _header_line(source: Source) -> int | None:
    lines = ((line, text.lower()) for line, text in source.head[:5])
    return next((line for line, text in lines if "minimization_successful" in text and "subproblem" in text), None)


def read(source: Source, choose: ChooseColumns) -> Table:
    layout = find_layout(source, header=_header_line(source))
    # Parameters carry the user's own labels. They alone have a column for their standard error.
    with_error = {name[2:].strip().lower() for name in layout.names if name[:2].lower() == "se"} - {""}
    labels, counts, seen = layout.names, Counter(layout.names), Counter[str]()
    layout = replace(layout, names=[label if label.lower() in with_error else label.lower() for label in labels])
    for place, label in enumerate(labels):
        if label.lower() in with_error and counts[label] > 1:
            seen[label] += 1
            layout.names[place] = f"{label}[{seen[label]}]"
    names = [name for name in layout.names if name]
    parameters = [name for name, label in zip(layout.names, labels, strict=True) if label.lower() in with_error]
    flags = ["resamples"] if "resamples" in names else [name for name, _, _ in _FILTERS]
    if not parameters or not {"model", *flags} <= set(names):
        raise InputError(
            f"{source} looks like PsN's raw results, but lacks one of {list_names(['model', *flags])}, or the "
            "standard-error columns that tell which are the parameters. Use the file as PsN wrote it."
        )
    roles = replace(choose(parameters, str(source)), unsure={})  # A THETA labelled `W` is no weight.
    flags += ["ofv"] if "ofv" in names else []
    frame, notes = read_columns(source, layout, [*roles.numbers, *flags], ["model", *roles.labels])
    table = source.table(frame, roles, [])
    frame = frame.assign(**{name: float_column(table, name) for name in flags})
    frame, note = _resampled(source, frame) if "resamples" in names else _bootstrapped(source, frame, roles.numbers)
    if frame.empty:
        raise InputError(f"No fit in {source} can be used. {note} {_REMEDY}")
    if seen:
        notes.append(f"Numbered the parameters that share a label, THETAs first: {list_names(list(seen))}.")
    others = count_of(len(names) - len(parameters), "column")
    notes += [note, f"Set aside PsN's {others} of run details, standard errors, shrinkage and eigenvalues."]
    return source.table(frame, roles, [*layout.notes, *notes])


def _resampled(source: Source, frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    counts = frame["resamples"].fillna(0).to_numpy()
    if (bad := ~((counts >= 0) & (counts < np.inf) & (counts == counts.round()))).any():
        raise InputError(f"`resamples` is not a count on {source.at(frame.index[bad.argmax()])}. Correct that row.")
    require_room(str(source), int(counts.sum()), frame.shape[1])
    note = f"Kept the {np.count_nonzero(counts):,} of {len(frame):,} rows that SIR resampled, each as often as it was."
    return frame.iloc[np.repeat(np.arange(len(frame)), counts.astype(int))], note


def _bootstrapped(source: Source, frame: pd.DataFrame, parameters: list[str]) -> tuple[pd.DataFrame, str]:
    original = pd.to_numeric(frame["model"].replace("input", "0"), errors="coerce") == 0
    reasons = {"of the original data": original, "without estimates": frame[parameters].isna().all(axis=1)}
    # A fit that failed has an objective function, or else no estimates either.
    fitted = (frame["minimization_successful"] == 1) | (frame["ofv"].notna() if "ofv" in frame else True)
    if are_fits := fitted[~original].any():
        reasons |= {words: frame[name] != good for name, good, words in _FILTERS}
    if are_fits and (again := frame["model"].duplicated()).any():
        raise InputError(
            f"Model {quote(str(frame['model'][again].iloc[0]))} comes again on {source.at(frame.index[again][0])}. "
            "Keep only the rows of the problem or estimation step that you want."
        )
    dropped, parts = np.zeros(len(frame), bool), []
    for words, applies in reasons.items():
        if count := int((applies & ~dropped).sum()):
            parts.append(f"{count_of(count, 'fit')} {words}")
        dropped |= applies.to_numpy()
    kind = "bootstrap fits" if are_fits else "samples, since none has an objective function"
    return frame[~dropped], f"Took the rows as {kind}, and dropped {', '.join(parts) or 'none'}."
