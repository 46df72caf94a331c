"""Stated distributions as plain records, for saving."""

from dataclasses import fields
from typing import Any

from apportion.archive import Record
from apportion.errors import InputError
from apportion.joints.joint import Joint
from apportion.joints.stated.blocks import Blocks
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.gaussian import Gaussian
from apportion.joints.stated.log_normal import LogNormal
from apportion.joints.stated.marginals import Discrete, Fixed, Lognormal, Marginal, Normal, Tabulated, Uniform

_MARGINALS = {kind.__name__: kind for kind in (Discrete, Fixed, Lognormal, Normal, Tabulated, Uniform)}


def to_record(joint: Joint) -> Record:
    """A study of any other joint holds, and saves, the sample that it learned the conditionals from."""
    if isinstance(joint, Gaussian):
        return {"kind": "gaussian", "names": joint.names, "mean": joint.mean, "cov": joint.cov}
    if isinstance(joint, Blocks):
        return {"kind": "blocks", "blocks": [to_record(block) for block in joint.blocks]}
    if isinstance(joint, Copula):
        return {
            "kind": "lognormal" if isinstance(joint, LogNormal) else "copula",
            "marginals": [[name, _marginal_record(own)] for name, own in joint.marginals.items()],
            "corr": joint.corr.to_numpy(),
            "scale": joint.scale,
            "df": joint.df,
        }
    raise InputError(f"A {type(joint).__name__} distribution cannot be saved by itself. Save a sample of it.")


def from_record(record: Record) -> Joint:
    if record["kind"] == "gaussian":
        return Gaussian(dict(zip(record["names"], record["mean"], strict=True)), record["cov"])
    if record["kind"] == "blocks":
        return Blocks(*map(from_record, record["blocks"]))
    kinds: dict[str, type[Copula]] = {"copula": Copula, "lognormal": LogNormal}
    marginals = {name: _marginal(own) for name, own in record["marginals"]}
    return kinds[record["kind"]].restored(marginals, record["corr"], record["scale"], record["df"])


def _marginal_record(marginal: Any) -> Record:
    return {"kind": type(marginal).__name__, "fields": {f.name: getattr(marginal, f.name) for f in fields(marginal)}}


def _marginal(record: Record) -> Marginal:
    values: Record = {name: tuple(own) if isinstance(own, list) else own for name, own in record["fields"].items()}
    return _MARGINALS[record["kind"]](**values)
