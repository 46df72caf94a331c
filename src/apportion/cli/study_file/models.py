"""The model of a study: a Python function, a program or an SBML file."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import apportion as ap
from apportion.cli.study_file.distributions import individual
from apportion.cli.study_file.entry import Entry
from apportion.cli.study_file.signatures import Readers, arguments, parameters, read, require_keys
from apportion.models import Model, as_model
from apportion.names import list_names

_KINDS = ("function", "command", "sbml", "individual")


def model(entry: Entry, inputs: Callable[[], Any]) -> Model:
    """`inputs` gives the study's inputs, which may say how individuals vary."""
    if not isinstance(entry.value, dict):
        return as_model(entry.function())
    table = entry.table()
    kinds = [kind for kind in _KINDS if kind in table]
    if len(kinds) != 1:
        raise entry.mistake(f"give exactly one of the keys {list_names(_KINDS)}.")
    (kind,) = kinds
    running = parameters(Model, without=["f"] if kind == "function" else ["f", "takes"])
    build: Callable[..., Any] = (
        _loaded if kind == "function" else getattr(ap, kind.replace("individual", "population_model"))
    )
    own = {("sbml" if key == "file" else key): parameter for key, parameter in parameters(build).items()}
    require_keys(entry, own | running)
    readers: Readers = {
        "sbml": Entry.source,
        "command": lambda words: read(words, str | list[str]),
        "individual": partial(individual, population=inputs),
        "model": partial(model, inputs=inputs),
    }
    given = arguments(entry, own, readers) | ({"folder": entry.document.folder} if kind == "command" else {})
    with entry.blamed():
        return replace(as_model(build(**given)), **arguments(entry, running, {}))


def _loaded(f: Callable[..., Any]) -> Callable[..., Any]:
    return f
