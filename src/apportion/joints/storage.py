"""Joint distributions as plain records, and learned ones as files."""

from dataclasses import fields
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from apportion.archive import Record, read_archive, write_archive
from apportion.draws import Draws
from apportion.draws.sample import Sample
from apportion.joints.joint import Joint
from apportion.joints.learned.fitted import Fitted, known_method
from apportion.joints.stated import records

VERSION = 1
_KIND = "joint distribution"

# A file can name these dataclasses and no others. Their names and fields are part of the format.
_PARTS = {
    "mixture": ["Mixture"],
    "product": ["Product"],
    "scales": ["Scaled", "Raw", "Log", "Logit", "NormalScores", "Steps"],
    "learned.mixture_learner": ["Learned"],
    "learned.neural.strategies": ["Autoregressive", "Diffusion", "Trained"],
    "learned.neural.autoregressive": ["AnyOrder"],
    "learned.neural.denoising": ["MaskedDiffusion"],
    "learned.neural.repaint": ["RePaint"],
    "learned.neural.borrowing": ["Borrowing", "Lender"],
}
_HOMES = {name: f"{__package__}.{home}" for home, names in _PARTS.items() for name in names}


def save_joint(joint: Fitted, path: str | PathLike[str]) -> None:
    write_archive(Path(path), _KIND, VERSION, to_record(joint))


def load_joint(path: str | PathLike[str]) -> Joint:
    """The distribution that `fit(...).save(path)` wrote, with its draws. The file is data: no code in it can run."""
    with read_archive(Path(path), _KIND, VERSION) as record:
        try:
            joint = from_record(record)
            sampler = joint.sampler
            joint.frame(sampler.generate(np.zeros((1, sampler.noise_size))))
        except (AttributeError, IndexError) as error:
            raise ValueError("The parts of the sampler do not fit together.") from error
        return joint


def to_record(joint: Joint) -> Record:
    if not isinstance(joint, Fitted):
        return records.to_record(joint)
    packer = _Packer()
    draws = {field.name: getattr(joint.draws, field.name) for field in fields(Draws)}
    fits = {"method": packer.packed(joint.method), "learned": packer.packed(joint.learned), "parts": packer.parts}
    return {"kind": "fitted", "draws": draws, "seed": joint.seed, **fits}


def from_record(record: Record) -> Joint:
    if record["kind"] != "fitted":
        return records.from_record(record)
    saved: Record = {name: tuple(item) if isinstance(item, list) else item for name, item in record["draws"].items()}
    saved["categories"] = {name: tuple(labels) for name, labels in saved["categories"].items()}
    joint = Fitted(Draws(**saved), "auto", record["seed"])
    parts: dict[int, Any] = {}

    def unpacked(value: Any) -> Any:
        match value:
            case {"tuple": items}:
                return tuple(map(unpacked, items))
            case {"part": place}:
                return parts[place]
            case {"evidence": True}:
                return joint.evidence
            case list():
                return list(map(unpacked, value))
        return value

    for place, (name, own) in enumerate(record["parts"]):
        kind = getattr(import_module(_HOMES[name]), name)
        parts[place] = kind(**{field: unpacked(value) for field, value in own})
    joint.method, joint.learned = known_method(unpacked(record["method"])), unpacked(record["learned"])
    return joint


class _Packer:
    """Lists each dataclass once, after those it holds, so that what the folds share is still shared when loaded."""

    def __init__(self) -> None:
        self.parts: list[tuple[str, list[tuple[str, Any]]]] = []
        self._places: dict[int, int] = {}

    def packed(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float | np.generic | np.ndarray):
            return value
        if isinstance(value, tuple | list):
            items = [self.packed(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Sample):
            return {"evidence": True}
        name = type(value).__name__
        assert name in _HOMES, f"{name} is missing from the saved format"
        if id(value) not in self._places:
            own = [(field.name, self.packed(getattr(value, field.name))) for field in fields(value)]
            self._places[id(value)] = len(self.parts)
            self.parts.append((name, own))
        return {"part": self._places[id(value)]}
