"""The saved form of a study between rounds. Every key is spelled out, so that no rename can change the format."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from apportion.errors import InputError
from apportion.joints.rules import Constraint, LogDensity
from apportion.joints.saving import from_record, to_record
from apportion.methods.variance.double_loop import AllSubsets, Permutations
from apportion.methods.variance.events.levels import Event
from apportion.methods.variance.problem import ROUND_SIZE, Problem, Settings
from apportion.methods.variance.runs import Batch, Points, RedrawRuns, RunLog
from apportion.storage import Record, read_archive, write_archive
from apportion.study.model_check import ModelCheck

VERSION = 2  # adds the checks on the model, and an emulator's runs
_KIND = "study"

# Each class's saved keys, in the order in which they are written.
_KEYS: dict[type, tuple[str, ...]] = {
    Settings: (
        *("measures", "groups", "budget", "estimator", "surrogate"),
        *("failures", "threshold", "fewest_rounds", "seed", "sets", "fixing_loss"),
    ),
    Permutations: ("permutations", "outer", "inner"),
    AllSubsets: ("outer", "inner"),
    Points: ("rows", "roles", "positions", "outputs"),
    RedrawRuns: ("design", "sequences", "cuts", "rows", "wanted", "outputs"),
    RunLog: (
        *("output_names", "points", "probes", "classic", "classic_units", "rounds", "runs"),
        *("failed", "failed_generated", "skipped", "given_success", "notes"),
    ),
}
# The attributes whose names differ from their keys.
_ATTRIBUTES = {"probes": "redraw_runs", "classic": "double_loop_sums", "classic_units": "double_loop_units"}


def write(path: Path, problem: Problem, log: RunLog, pending: list[Batch] | None) -> None:
    rule_lost = problem.rule_lost or problem.joint.has_rule
    if rule_lost and problem.settings.estimator is not None:
        raise InputError("A study with an `estimator` cannot be saved with a `where` rule. Pass it as `constraint`.")
    record = {
        "rule_lost": rule_lost,
        "joint": to_record(problem.joint),
        "settings": _saved(problem.settings),
        "constraint": problem.constraint is not None,
        "log_density": problem.log_density is not None,
        "has_model": problem.has_model,
        "ledger": _saved(log),
        "pending": _saved(pending),
        "emulator_runs": _saved(log.emulator_runs),
        "round_size": problem.settings.round_size,
        "events": [event._asdict() for event in problem.settings.events],
        "noise": log.noise,
        "check": log.check and log.check.to_record(),
    }
    write_archive(path, _KIND, VERSION, record)


def read(
    path: Path, constraint: Constraint | None, log_density: LogDensity | None
) -> tuple[Problem, RunLog, list[Batch] | None]:
    with read_archive(path, _KIND, VERSION) as record:
        for name, given in (("constraint", constraint), ("log_density", log_density)):
            if record[name] != (given is not None):
                had = f"a `{name}`. Give the same one" if record[name] else f"no `{name}`. Leave it out"
                raise InputError(f"The study in {path} was planned with {had}.")
        joint, settings = from_record(record["joint"]), _settings(record["settings"])
        settings = replace(settings, round_size=record.get("round_size", ROUND_SIZE))
        settings = replace(settings, events=tuple(Event(**own) for own in record.get("events", ())))
        problem = Problem(joint, settings, constraint, log_density, record["has_model"], None, record["rule_lost"])
        log, pending = _log(record["ledger"]), record["pending"]
        log.emulator_runs = _restored(Points, record.get("emulator_runs"))
        if "noise" in record:
            log.noise, log.check = record["noise"], record["check"] and ModelCheck.from_record(record["check"])
        return problem, log, None if pending is None else [_batch(batch) for batch in pending]


def _saved(value: Any) -> Any:
    if isinstance(value, list):
        return [_saved(item) for item in value]
    if type(value) not in _KEYS:
        return value
    return {key: _saved(getattr(value, _ATTRIBUTES.get(key, key))) for key in _KEYS[type(value)]}


def _restored(kind: type, record: Record | None, **converted: Any) -> Any:
    if record is None:
        return None
    return kind(**{_ATTRIBUTES.get(key, key): record[key] for key in _KEYS[kind]} | converted)


def _settings(record: Record) -> Settings:
    kind = Permutations if "permutations" in (record["estimator"] or ()) else AllSubsets
    estimator = _restored(kind, record["estimator"])
    record = {"sets": None, "fixing_loss": None, **record}  # the first release had neither
    return _restored(Settings, record, measures=tuple(record["measures"]), estimator=estimator)


def _log(record: Record) -> RunLog:
    points, redraws = _restored(Points, record["points"]), [_batch(runs) for runs in record["probes"]]
    return _restored(RunLog, record, output_names=tuple(record["output_names"]), points=points, redraw_runs=redraws)


def _batch(record: Record) -> Batch:
    return _restored(Points if "roles" in record else RedrawRuns, record)
