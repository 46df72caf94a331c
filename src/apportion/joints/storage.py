"""Joint distributions as plain records, for saving."""

from dataclasses import fields

from apportion.archive import Record
from apportion.draws import Draws
from apportion.errors import InputError
from apportion.joints.fitted import Fitted
from apportion.joints.gaussian import Gaussian
from apportion.joints.joint import Joint


def to_record(joint: Joint) -> Record:
    if isinstance(joint, Gaussian):
        return {"kind": "gaussian", "names": joint.names, "mean": joint.mean, "cov": joint.cov}
    if isinstance(joint, Fitted):
        draws = {field.name: getattr(joint.draws, field.name) for field in fields(Draws)}
        return {"kind": "fitted", "draws": draws, "method": joint.method, "seed": joint.seed}
    raise InputError(f"A {type(joint).__name__} cannot be saved. Use draws from it as the inputs.")


def from_record(record: Record) -> Joint:
    if record["kind"] == "gaussian":
        return Gaussian(dict(zip(record["names"], record["mean"], strict=True)), record["cov"])
    draws = {name: tuple(value) if isinstance(value, list) else value for name, value in record["draws"].items()}
    return Fitted(Draws(**draws), record["method"], record["seed"])  # type: ignore[arg-type]
