"""Stated distributions as plain records, for saving."""

from apportion.archive import Record
from apportion.errors import InputError
from apportion.joints.joint import Joint
from apportion.joints.stated.gaussian import Gaussian


def to_record(joint: Joint) -> Record:
    if isinstance(joint, Gaussian):
        return {"kind": "gaussian", "names": joint.names, "mean": joint.mean, "cov": joint.cov}
    raise InputError(f"A {type(joint).__name__} cannot be saved. Use draws from it as the inputs.")


def from_record(record: Record) -> Joint:
    return Gaussian(dict(zip(record["names"], record["mean"], strict=True)), record["cov"])
