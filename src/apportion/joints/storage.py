"""Joint distributions as plain records, for saving."""

from dataclasses import fields

from apportion.archive import Record
from apportion.draws import Draws
from apportion.joints.joint import Joint
from apportion.joints.learned.fitted import Fitted
from apportion.joints.stated import records


def to_record(joint: Joint) -> Record:
    if not isinstance(joint, Fitted):
        return records.to_record(joint)
    draws = {field.name: getattr(joint.draws, field.name) for field in fields(Draws)}
    return {"kind": "fitted", "draws": draws, "method": joint.method, "seed": joint.seed}


def from_record(record: Record) -> Joint:
    if record["kind"] != "fitted":
        return records.from_record(record)
    draws = {name: tuple(value) if isinstance(value, list) else value for name, value in record["draws"].items()}
    return Fitted(Draws(**draws), record["method"], record["seed"])  # type: ignore[arg-type]
