"""Learned fits as plain records: dataclasses, listed by their saved names.

A file can name the registered dataclasses and no others. Their fields are part of the format, so one that is renamed
keeps its name in files with `field(metadata={"saved_as": ...})`.
"""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from apportion.draws.sample import Sample
from apportion.joints import scales
from apportion.joints.learned.neural.settings import Autoregressive, Diffusion
from apportion.joints.learned.samplers import SAMPLERS
from apportion.joints.mixture import Mixture
from apportion.joints.sampler import Learned, Product, Trained
from apportion.storage import Record

KIND, VERSION = "joint distribution", 1

_SHARED: dict[str, type] = {
    "Learned": Learned,
    "Trained": Trained,
    "Mixture": Mixture,
    "Product": Product,
    "Scaled": scales.Scaled,
    "Raw": scales.Raw,
    "Log": scales.Log,
    "Logit": scales.Logit,
    "NormalScores": scales.NormalScores,
    "Steps": scales.Steps,
    "Autoregressive": Autoregressive,
    "Diffusion": Diffusion,
}


def pack(**values: Any) -> Record:
    """`parts` lists each dataclass once, after those it holds, so that what the folds share stays shared."""
    parts: list[tuple[str, list[tuple[str, Any]]]] = []
    places: dict[int, int] = {}

    def packed(value: Any) -> Any:
        if value is None or isinstance(value, str | int | float | np.generic | np.ndarray):
            return value
        if isinstance(value, tuple | list):
            items = [packed(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Sample):
            return {"evidence": True}
        if id(value) not in places:
            name = next((name for name, kind in _registered() if kind is type(value)), None)
            assert name, f"{type(value).__name__} has no saved name. Give it one in its sampler's registration."
            own = [(saved, packed(getattr(value, field))) for saved, field in _fields(type(value)).items()]
            places[id(value)] = len(parts)
            parts.append((name, own))
        return {"part": places[id(value)]}

    return {key: packed(value) for key, value in values.items()} | {"parts": parts}


def unpack(record: Record, sample: Sample, *keys: str) -> list[Any]:
    """What `pack` was given as `keys`. `sample` is what the fits were learned from."""
    parts: dict[int, Any] = {}

    def unpacked(value: Any) -> Any:
        match value:
            case {"tuple": items}:
                return tuple(map(unpacked, items))
            case {"part": place}:
                return parts[place]
            case {"evidence": True}:
                return sample
            case list():
                return list(map(unpacked, value))
        return value

    for place, (name, own) in enumerate(record["parts"]):
        kind = next((kind for saved, kind in _registered() if saved == name), None)
        if kind is None:
            raise KeyError(name)
        parts[place] = kind(**{_fields(kind)[saved]: unpacked(value) for saved, value in own})
    return [unpacked(record[key]) for key in keys]


def _registered() -> Iterator[tuple[str, type]]:
    yield from _SHARED.items()
    for sampler in SAMPLERS.values():
        yield from sampler.saved().items()


def _fields(kind: type) -> dict[str, str]:
    return {field.metadata.get("saved_as", field.name): field.name for field in fields(kind)}
