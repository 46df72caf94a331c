"""The reading of a study file's values beside Pydantic and msgspec.

A study file's keys are a function's arguments, so a validator must work from their annotations as they stand. The
cases are one valid value for each kind of annotation that the public functions use.
"""

import inspect
from collections.abc import Iterator
from pathlib import Path

import msgspec
import pydantic
from harness import HERE, Figure, seconds

import apportion as ap
from apportion.cli.study_file.arguments import Document, Entry, read

CASES = [
    (ap.shapley, "budget", 1e4, int),
    (ap.shapley, "threshold", 0.2, float),
    (ap.shapley, "failures", "drop", str),
    (ap.shapley, "groups", {"rates": ["a", "b"], "dose": "d"}, dict),
    (ap.shapley, "rng", 3, int),
    (ap.shapley, "constraint", "harness.py:seconds", type(seconds)),
    (ap.calibrate, "noise", {"y": "sigma", "z": 0.1}, dict),
    (ap.command, "depends_on", ["dose.txt"], list),
    (ap.command, "outputs", "auc*", str),
    (ap.Model, "store", "runs", Path),
    (ap.sbml, "times", [1, 2.5], list),
]
_ANY_CLASS = pydantic.ConfigDict(arbitrary_types_allowed=True)
READERS = {
    "apportion": lambda value, kind: read(Entry(value, "key", Document(HERE, HERE)), kind),
    "Pydantic": lambda value, kind: pydantic.TypeAdapter(kind, config=_ANY_CLASS).validate_python(value),
    "msgspec": lambda value, kind: msgspec.convert(value, kind, strict=False),
}


def rightly_read(reader) -> list[tuple[object, object]]:
    good = []
    for function, name, value, wanted in CASES:
        annotation = inspect.signature(function).parameters[name].annotation
        try:
            good += [(value, annotation)] * isinstance(reader(value, annotation), wanted)
        except (TypeError, ValueError):
            continue
    return good


def figures() -> Iterator[Figure]:
    good = {name: rightly_read(reader) for name, reader in READERS.items()}
    for name, cases in good.items():
        yield Figure(f"{name}: values read, of {len(CASES)}", len(cases))
    ours, theirs = (
        seconds(lambda name=name: [READERS[name](*case) for case in good["Pydantic"]], 20)
        for name in ("apportion", "Pydantic")
    )
    yield Figure("Pydantic's time over ours, on the values that it reads", theirs / ours, at_least=2)
