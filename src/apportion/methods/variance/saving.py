"""The saved form of a study between rounds."""

from dataclasses import asdict
from pathlib import Path

from apportion.archive import Record, read_archive, write_archive
from apportion.errors import InputError
from apportion.joints.rules import Constraint, LogDensity
from apportion.joints.storage import from_record, to_record
from apportion.methods.variance.double_loop import AllSubsets, Permutations
from apportion.methods.variance.problem import Problem, Settings
from apportion.methods.variance.runs import Batch, Ledger, Points, Probe

VERSION = 1
_KIND = "study"


def write(path: Path, problem: Problem, ledger: Ledger, pending: list[Batch] | None) -> None:
    rule_lost = problem.rule_lost or problem.joint.has_rule
    if rule_lost and problem.settings.estimator is not None:
        raise InputError("A study with an `estimator` cannot be saved with a `where` rule. Pass it as `constraint`.")
    record = {
        "rule_lost": rule_lost,
        "joint": to_record(problem.joint),
        "settings": asdict(problem.settings),
        "constraint": problem.constraint is not None,
        "log_density": problem.log_density is not None,
        "has_model": problem.has_model,
        "ledger": asdict(ledger),
        "pending": None if pending is None else [asdict(batch) for batch in pending],
    }
    write_archive(path, _KIND, VERSION, record)


def read(
    path: Path, constraint: Constraint | None, log_density: LogDensity | None
) -> tuple[Problem, Ledger, list[Batch] | None]:
    with read_archive(path, _KIND, VERSION) as record:
        for name, given in (("constraint", constraint), ("log_density", log_density)):
            if record[name] != (given is not None):
                had = f"a `{name}`. Give the same one" if record[name] else f"no `{name}`. Leave it out"
                raise InputError(f"The study in {path} was planned with {had}.")
        joint, settings = from_record(record["joint"]), _settings(record["settings"])
        problem = Problem(joint, settings, constraint, log_density, record["has_model"], None, record["rule_lost"])
        pending = record["pending"]
        return problem, _ledger(record["ledger"]), None if pending is None else [_batch(batch) for batch in pending]


def _settings(record: Record) -> Settings:
    estimator = record["estimator"]
    if estimator is not None:
        estimator = (Permutations if "permutations" in estimator else AllSubsets)(**estimator)
    restored: Record = record | {"measures": tuple(record["measures"]), "estimator": estimator}
    return Settings(**restored)


def _ledger(record: Record) -> Ledger:
    ledger = Ledger(**record)
    ledger.output_names = tuple(record["output_names"])
    ledger.points = None if record["points"] is None else Points(**record["points"])
    ledger.probes = [Probe(**probe) for probe in record["probes"]]
    return ledger


def _batch(record: Record) -> Batch:
    return Points(**record) if "roles" in record else Probe(**record)
