"""`design` and `collect`: any method's rounds, run by a simulator elsewhere."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from apportion.arrays import Bools
from apportion.errors import (
    FailedRunsError,
    InputError,
    ModelError,
    as_budget,
    as_whole,
)
from apportion.models.run_tables import RUN_ID, RunResults, runs_csv
from apportion.names import Patterns, count_of, list_names
from apportion.randomness import as_seed
from apportion.results.outcome import Outcome
from apportion.storage import sha256
from apportion.study import receipts
from apportion.study.external_files import RETRY, RUNS, Folder, Round, Terms, inert_rows, with_files
from apportion.study.groups import Groups
from apportion.study.loop import Rounds
from apportion.study.method import Elsewhere, find
from apportion.study.outputs import Failures

_MOST_RANGES = 5
_COMPARED_ROWS = 100
_CODE = ("constraint", "log_density")  # functions are not saved with a study


class Saved(Protocol):
    """A study whose state is saved between rounds. Any other method is run afresh on the stored results."""

    @property
    def runs(self) -> int: ...
    def plan(self) -> pd.DataFrame | None: ...
    def tell(self, outputs: pd.DataFrame) -> None: ...
    def result(self) -> Outcome: ...
    def extend(self, budget: int) -> None: ...
    def on_failure(self, failures: Failures) -> None: ...
    def has_options_of(self, other: Any) -> bool: ...
    def save(self, path: Path) -> None: ...


Underway = Saved | Rounds[Outcome]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Standing:
    """What `design` and `collect` return.

    Attributes:
        result: the indices, once no more runs are needed; until then, None.
        runs: the runs to make now, with `run_id` and the inputs; empty once there is a result.
        file: the table that holds `runs`.
        missing: the ids of those among them that have no result yet.
        failed: the ids of those that have one, but without a number for some output.
        received: how many runs have a result, in all rounds.
        notes: sentences on what was read and left out.
    """

    result: Outcome | None
    runs: pd.DataFrame
    file: Path | None
    missing: tuple[int, ...]
    failed: tuple[int, ...]
    received: int
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        lines = list(self.notes)
        if self.result is not None:
            return "\n".join([*lines, f"The study is finished, with {count_of(self.received, 'run')}."])
        if self.received:
            lines.append(f"Results are in for {count_of(self.received, 'run')}.")
            if self.missing:
                lines.append(f"Still to come, {count_of(len(self.missing), 'run')}: run_id {_ranges(self.missing)}.")
        if self.failed:
            lines.append(f"Failed, {count_of(len(self.failed), 'run')}: run_id {_ranges(self.failed)}.")
        return "\n".join([*lines, f"Make the {count_of(len(self.runs), 'run')} in {self.file}."])


def _ranges(ids: tuple[int, ...]) -> str:
    known = set(ids)
    starts, ends = ([run for run in ids if run + step not in known] for step in (-1, 1))
    shown = [f"{start} to {end}" if end > start else str(start) for start, end in zip(starts, ends, strict=True)]
    return ", ".join(shown[:_MOST_RANGES]) + (" and others" if len(shown) > _MOST_RANGES else "")


def design(
    inputs: Any,
    folder: str | PathLike[str],
    *,
    budget: int | None = None,
    shards: int = 1,
    fewest_rounds: bool | None = None,
    **options: Any,
) -> Standing:
    """Plan a study for a simulator that runs elsewhere, and write its runs to `folder`/runs.csv.

    Asking again for the same design is safe, and with a larger budget extends it.

    Args:
        inputs: a joint distribution, or draws. For a method other than `analyze`, that method with all its arguments
            but the model, `budget` and `rng`, such as `partial(morris, joint, levels=6)`.
        budget: the most runs, over all rounds.
        shards: also cut each round into this many files, `folder`/shards/runs-1.csv and so on, for an array job.
        fewest_rounds: put as much of the budget in the first round as can be planned without outputs. If false, the
            rounds are those of `analyze`, which often stops well short of its budget. By default it is true unless
            the study rests on an emulator, whose few runs are worth choosing in turn.
        options: the other arguments of `Study`, such as `rng` and `groups`.
    """
    shards, budget = as_whole("shards", shards, least=1), as_budget(budget, least=0)
    place = Folder(Path(folder))
    options = {name: value for name, value in options.items() if value is not None}
    code = {name: options[name] for name in _CODE if name in options}
    earlier = place.terms() if place.exists() else None
    terms = Terms(earlier.budget if earlier else budget, shards, None, earlier is None or earlier.checks)
    study: Underway
    if callable(inputs):
        if others := sorted(options.keys() - {"rng", "failures"}):
            raise InputError(f"Give {list_names(others)} to the method itself, as in `partial(morris, joint, ...)`.")
        code, terms = {"method": inputs}, replace(terms, seed=as_seed(options.get("rng")))
        study = _replay(inputs, terms, None)
    else:
        study = _saved_study()(inputs, budget=terms.budget, fewest_rounds=fewest_rounds, **options)
    rows = study.plan()
    if rows is None:
        raise InputError("With `outputs` there is nothing to run. Use `analyze`.")
    first = Round.of(rows, [])

    if earlier is None:
        if (place.path / RUNS).exists():
            raise InputError(f"{place.path / RUNS} exists and is not part of a design. Move it, or use another folder.")
        runs_csv(first.ids[:1], rows[:1])  # refuses a clash of names before anything is written
        place.add_round(first)
        if not isinstance(study, Rounds):
            study.save(place.study)
    elif earlier.seed != terms.seed or not _is_same(study, first, place, code):
        raise InputError(
            f"{place.path} holds a design with other inputs, options or seed, and its results must not be mixed with "
            "this one's. Use another folder."
        )
    place.set_terms(terms)
    return collect(folder, budget=budget, failures=options.get("failures"), **code)


def collect(
    folder: str | PathLike[str],
    *results: str | PathLike[str] | pd.DataFrame,
    outputs: Patterns | None = None,
    budget: int | None = None,
    failures: Failures | None = None,
    sets: Groups | None = None,
    fixing_loss: float | None = None,
    **code: Callable[..., Any],
) -> Standing:
    """Add results to the design in `folder`, and give the indices or the runs that are still needed.

    Results are kept in the folder, so each needs giving only once. They may come in any order and in part. Identical
    repeats are accepted, and a success replaces a failure.

    Args:
        results: tables, or their paths, with `run_id` and the outputs. NA, NaN or an empty cell marks a failed run.
        outputs: the columns that are outputs. By default, those of earlier results, or else all but the inputs.
        budget: a new total, to extend a study of `analyze`. Every run so far is reused.
        failures: "drop", to go on without the runs that failed.
        sets: as in `analyze`, in place of the design's own. They need no further runs.
        fixing_loss: the same.
        code: the `constraint`, `log_density` or `method` that the design was given, since functions are not saved.

    Raises:
        InputError: if results conflict or belong to another design. None of the tables is then taken.
        FailedRunsError: if a round is complete but runs failed on your own draws. They are listed in retry.csv.
    """
    place = Folder(Path(folder))
    terms = place.terms()
    study = _reopened(place, terms, budget, failures, code)
    asked = {name: value for name, value in (("sets", sets), ("fixing_loss", fixing_loss)) if value is not None}
    if asked and isinstance(study, Rounds):
        raise InputError(
            "Only a study of variance indices takes new `sets` or a `fixing_loss`. Give them to the method."
        )
    rounds, (stored, files) = place.rounds(), place.results()
    known = receipts.merged(stored)
    given, notes = receipts.read(results, rounds[0].rows, outputs or list(known.columns) or None)
    for round_ in rounds:
        receipts.require_echoes_match(given, round_)
    news = receipts.news(known, given)
    passed = [round_ for round_ in rounds if not isinstance(study, Rounds) and round_.start < study.runs]
    if late := sum(round_.has(news.index.to_numpy()).sum() for round_ in passed):
        notes.append(f"The study had gone on without {count_of(late, 'failed run')}, whose new results are not used.")
    known = receipts.merged([known, news] if len(known) else [news])

    # Nothing is written until every id is known, and those of later rounds become known only by planning them.
    saved, refusal = len(rounds), None
    try:
        _advance(study, rounds, known, given)
    except (FailedRunsError, ModelError) as error:
        refusal = error
    receipts.require_planned(given, rounds)
    if len(news):
        paths = [path for path in results if not isinstance(path, pd.DataFrame)]
        hashes = {str(path): digest for path in paths if (digest := sha256(Path(path)))}
        place.add_results(news, hashes)
        files = with_files(files, hashes)
    for round_ in rounds[saved:]:
        place.add_round(round_)
    if not isinstance(study, Rounds):
        study.save(place.study)

    if isinstance(refusal, ModelError):
        raise ModelError(f"{refusal} The results so far cannot be used, so then design again in a new folder.")
    standing = _standing(study, place, terms.shards, rounds, known, files, notes, asked)
    if refusal is not None:
        raise FailedRunsError(
            f"{refusal} The results are kept. To try the failed runs again, make those in {standing.file}."
        )
    return standing


def _reopened(
    place: Folder, terms: Terms, budget: int | None, failures: Failures | None, code: dict[str, Any]
) -> Underway:
    if terms.seed is not None:
        if "method" not in code:
            raise InputError(
                f"The design in {place.path} is for a method that is not saved with it. Give the same one again, as "
                "`method=` or, on the command line, as --study STUDY.toml."
            )
        if budget not in (None, terms.budget):
            raise InputError("Only `analyze`, `shapley` and `sobol` can be extended. Design again in a new folder.")
        return _replay(code["method"], terms, failures)
    if "method" in code:
        raise InputError(f"The design in {place.path} is for `analyze`, `shapley` or `sobol`, not another method.")
    study = _saved_study().load(place.study, **code)
    if budget is not None:
        study.extend(budget)
    if failures is not None:
        study.on_failure(failures)
    return study


def _is_same(study: Underway, first: Round, place: Folder, code: dict[str, Any]) -> bool:
    """Whether `study`, which is about to run `first`, is the one that was designed in `place`."""
    designed = place.rounds()[0]
    if isinstance(study, Rounds):
        return designed.first_id == first.first_id
    # A saved study goes on from its own rounds, however many rows this version would put in the first.
    ours, theirs = (Round.of(own.rows[:_COMPARED_ROWS], []).first_id for own in (first, designed))
    return ours == theirs and study.has_options_of(_saved_study().load(place.study, **code))


def _saved_study() -> Any:
    study = find("analyze").study
    assert study is not None
    return study.func


def _replay(method: Callable[..., Any], terms: Terms, failures: Failures | None) -> Rounds[Outcome]:
    options = {"rng": terms.seed, "budget": terms.budget, "failures": failures}
    model = Elsewhere(method, checks=terms.checks)
    rounds = method(model, **{name: value for name, value in options.items() if value is not None})
    if not isinstance(rounds, Rounds):
        raise InputError("Give one of apportion's methods with its arguments, such as `partial(morris, joint)`.")
    return rounds


def _advance(study: Underway, rounds: list[Round], known: pd.DataFrame, given: Sequence[RunResults]) -> None:
    """Tell the study each round whose results are all in, and add to `rounds` those that it then plans."""
    while (rows := study.plan()) is not None:
        if rows.index[0] > rounds[-1].start:
            rounds.append(Round.of(rows, rounds))
            receipts.require_echoes_match(given, rounds[-1])
        round_ = next((round_ for round_ in rounds if round_.start == rows.index[0]), None)
        if round_ is None or Round.of(rows, rounds[: rounds.index(round_)]).first_id != round_.first_id:
            raise InputError(
                "The study no longer plans the runs that were designed: its method, its inputs or the version of "
                "apportion has changed. Restore it, or design again in a new folder."
            )
        if not np.isin(round_.ids, known.index).all():
            return
        study.tell(known.loc[round_.ids].set_axis(rows.index))


def _standing(
    study: Underway,
    place: Folder,
    shards: int,
    rounds: Sequence[Round],
    known: pd.DataFrame,
    files: dict[str, str],
    notes: list[str],
    asked: Mapping[str, Any] | None = None,
) -> Standing:
    round_, result, file = rounds[-1], None, None
    if study.plan() is None:
        missing: Bools = np.zeros(len(round_.rows), bool)
        failed = missing
        place.ask_for_nothing()
        result = study.result(**asked or {})
        result = replace(result, files={**result.files, **files})
    else:
        missing = ~np.isin(round_.ids, known.index)
        failed = np.isin(round_.ids, known.index[known.isna().any(axis=1)])
        file = place.ask_for(round_, missing | failed, shards)
        if not inert_rows(round_.rows).equals(round_.rows):
            notes.append(f"In {RUNS} and {RETRY}, text that a spreadsheet would run has an apostrophe before it.")
    runs = round_.rows.set_axis(pd.Index(round_.ids, name=RUN_ID))[missing | failed].reset_index()
    return Standing(
        result=result,
        runs=runs,
        file=file,
        missing=tuple(round_.ids[missing].tolist()),
        failed=tuple(round_.ids[failed].tolist()),
        received=len(known),
        notes=tuple(notes),
    )
