"""Joint distributions as plain records, for saved studies and `load_joint`."""

from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from apportion.coordinates import Variable
from apportion.draws import Draws
from apportion.errors import InputError
from apportion.joints.joint import Fitted, Joint, OfMarginals
from apportion.joints.learned.packing import KIND, VERSION, unpack
from apportion.joints.learned.samplers import known_method
from apportion.joints.stated import marginals
from apportion.joints.stated.blocks import Blocks
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.dirichlet import Dirichlet
from apportion.joints.stated.gaussian import Gaussian, LogNormal
from apportion.storage import Record, read_archive

# These names, and the fields of these dataclasses, are part of the format.
_MARGINALS: dict[str, type] = {
    "Discrete": marginals.Discrete,
    "Fixed": marginals.Fixed,
    "Lognormal": marginals.Lognormal,
    "Normal": marginals.Normal,
    "Tabulated": marginals.Tabulated,
    "Uniform": marginals.Uniform,
}
_SAVED_AS = {kind: name for name, kind in _MARGINALS.items()}
_COPULAS: dict[str, type[Copula]] = {"copula": Copula, "lognormal": LogNormal}


def load_joint(path: str | PathLike[str]) -> Joint:
    """The distribution that `fit(...).save(path)` wrote, with its draws. The file is data: no code in it can run."""
    with read_archive(Path(path), KIND, VERSION) as record:
        try:
            joint = from_record(record)
            sampler = joint.sampler
            joint.frame(sampler.generate(np.zeros((1, sampler.noise_size))))
        except (AttributeError, IndexError) as error:
            raise ValueError("The parts of the sampler do not fit together.") from error
        return joint


def to_record(joint: Joint) -> Record:
    """A study of any other joint holds, and saves, the sample that it learned the conditionals from."""
    if isinstance(joint, Fitted):
        return joint.to_record()
    if isinstance(joint, Gaussian):
        return {"kind": "gaussian", "names": joint.names, "mean": joint.mean, "cov": joint.cov}
    if isinstance(joint, Dirichlet):
        return {"kind": "dirichlet", "names": joint.names, "counts": joint.counts, "rest": joint.rest}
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
    if isinstance(joint, OfMarginals) and not joint.dependent:
        return to_record(Copula(joint.marginals))
    raise InputError(f"A {type(joint).__name__} distribution cannot be saved by itself. Save a sample of it.")


def from_record(record: Record) -> Joint:
    if record["kind"] == "fitted":
        saved = _with_tuples(record["draws"])
        saved["categories"] = _with_tuples(saved["categories"])
        saved["variables"] = tuple(map(Variable.from_record, saved.get("variables", ())))
        joint = Fitted(Draws(**saved), "auto", record["seed"])
        method, joint.learned = unpack(record, joint.data, "method", "learned")
        joint.method = known_method(method)
        return joint
    if record["kind"] == "gaussian":
        return Gaussian(dict(zip(record["names"], record["mean"], strict=True)), record["cov"])
    if record["kind"] == "dirichlet":
        return Dirichlet(dict(zip(record["names"], record["counts"], strict=True)), record["rest"])
    if record["kind"] == "blocks":
        return Blocks(*map(from_record, record["blocks"]))
    stated = {name: _MARGINALS[own["kind"]](**_with_tuples(own["fields"])) for name, own in record["marginals"]}
    return _COPULAS[record["kind"]].restored(stated, record["corr"], record["scale"], record["df"])


def _marginal_record(marginal: Any) -> Record:
    return {"kind": _SAVED_AS[type(marginal)], "fields": asdict(marginal)}


def _with_tuples(record: Record) -> Record:
    """JSON turned them into lists."""
    return {name: tuple(item) if isinstance(item, list) else item for name, item in record.items()}
