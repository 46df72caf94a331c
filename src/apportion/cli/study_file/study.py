"""A whole study file. Its keys are the arguments of its method."""

import tomllib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import apportion as ap
from apportion.cli.results import labelled
from apportion.cli.study_file import distributions
from apportion.cli.study_file.arguments import Document, Entry, Readers, arguments, call, parameters, read, require_keys
from apportion.cli.values import amounts
from apportion.draws import Draws, Patterns
from apportion.errors import InputError
from apportion.joints import Joint
from apportion.joints.learned.samplers import SAMPLERS
from apportion.models import Model, as_model
from apportion.names import list_names
from apportion.study.intake import split_off_outputs
from apportion.study.method import find, is_method, method_names

if TYPE_CHECKING:
    from apportion.results.outcome import Outcome

_KINDS = ("function", "command", "sbml", "individual")
_MOST_BYTES = 10_000_000
_STRATEGIES = {
    "estimator": {"permutations": "Permutations", "all-subsets": "AllSubsets"},
    "sampler": {name: own.settings.__name__ for name, own in SAMPLERS.items() if own.settings},
}


class StudyFile:
    """Its top-level keys are checked at once. Files are read, and code is loaded, only when they are needed.

    Args:
        changes: values for top-level keys, in place of the file's own.
    """

    def __init__(self, path: Path, changes: Mapping[str, Any]) -> None:
        self._document = Document(path, path.absolute().parent, [path.absolute()])
        top = Entry(_parsed(path) | dict(changes), "", self._document)
        named = top.table().get("method")
        name = "analyze" if named is None else named.value
        self._function, self._study = find(name if is_method(name) else top.choice("method", method_names()))
        self._parameters = parameters(self._function)
        if "model" in self._parameters:  # `design` and `inspect` need none
            self._parameters["model"] = self._parameters["model"]._replace(required=False)
        require_keys(top, self._parameters, ["method", "labels", "units"])
        texts = (top.table()[key].table() if key in top.value else {} for key in ("labels", "units"))
        self._labels, self._units = ({name: read(entry, str) for name, entry in own.items()} for own in texts)
        self._top = replace(top, value={"seed": 0} | top.value)
        self.inputs: Callable[[], Draws | Joint] = cache(self._inputs)

    @property
    def sources(self) -> list[Path]:
        return self._document.sources

    def model(self) -> Model | None:
        table = self._top.table()
        if "model" in table:
            return _model(table["model"], self.inputs)
        if "model" in self._parameters and not {"outputs", "runs"} & set(table):
            raise self._top.mistake('`model` must be given, as in model = "model.py:predict".')
        return None

    def arguments(self) -> dict[str, Any]:
        """Those of the method, but for the model."""
        readers: Readers = {
            next(iter(self._parameters)): lambda _: self.inputs(),
            "willingness_to_pay": _amounts,
            "individual": partial(distributions.individual, population=self.inputs),
            "alternatives": distributions.distributions,
            "observed": distributions.table,
            "rows": distributions.table,
            "runs": distributions.table if self._study is None else Entry.source,
            "outputs": lambda entry: read(entry, Patterns),
            "estimator": self._strategy,
            "sampler": self._strategy,
        }
        given = arguments(self._top, {k: v for k, v in self._parameters.items() if k != "model"}, readers)
        if isinstance(given.get("runs"), Path):  # the study reads them itself, with any that failed
            return given
        if "outputs" in given:
            table = next(name for name in ("runs", "rows", "inputs") if name in given)
            with self._top.table()["outputs"].blamed():
                if not isinstance(given[table], Draws):
                    raise InputError(f"it names columns of a table, and `{table}` is a distribution. Give a `model`.")
                given[table], given["outputs"] = split_off_outputs(given[table], given["outputs"])
        return given | {name: given[name].to_frame() for name in ("runs", "rows", "observed") if name in given}

    def carry_out(self, model: Model | None, progress: bool | None = None, **arguments: Any) -> "Outcome":
        running = {"model": model, "progress": progress} if "model" in self._parameters else {}
        return self.noted(self._function(**arguments, **running))

    def noted(self, result: "Outcome") -> "Outcome":
        """With the file's labels and units, and what was noted while it was read."""
        return labelled(replace(result, notes=(*self._document.notes, *result.notes)), self._labels, self._units)

    def for_design(self) -> dict[str, Any]:
        """The arguments of `design`."""
        if "model" not in self._parameters or ("outputs" in self._top.value and "budget" not in self._top.value):
            raise self._top.mistake("this study makes no model runs, so there is nothing to design. Use `run`.")
        given = self.arguments()
        if self._study is not None:
            return given | self._study.keywords
        kept = {name: given.pop(name) for name in ("rng", "budget") if name in given}
        return kept | {"inputs": lambda model, **options: self._function(model=model, **given, **options)}

    def for_collect(self) -> dict[str, Any]:
        """The functions that a design could not save."""
        given = self.for_design()
        if self._study is not None:
            return {name: given[name] for name in ("constraint", "log_density") if name in given}
        return {"method": given["inputs"]}

    def _inputs(self) -> Draws | Joint:
        return distributions.distribution(self._top.table()[next(iter(self._parameters))])

    def _strategy(self, entry: Entry) -> Any:
        kinds, annotation = _STRATEGIES[entry.key], self._parameters[entry.key].annotation
        if isinstance(entry.value, dict):
            return call(entry, getattr(ap, kinds[entry.choice("kind", kinds)]), {}, ["kind"])
        return read(entry, annotation)


def _model(entry: Entry, inputs: Callable[[], Any]) -> Model:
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
        "individual": partial(distributions.individual, population=inputs),
        "model": partial(_model, inputs=inputs),
    }
    given = arguments(entry, own, readers) | ({"folder": entry.document.folder} if kind == "command" else {})
    with entry.blamed():
        return replace(as_model(build(**given)), **arguments(entry, running, {}))


def _loaded(f: Callable[..., Any]) -> Callable[..., Any]:
    return f


def _amounts(entry: Entry) -> Any:
    with entry.blamed():
        return amounts(given) if isinstance(given := read(entry, float | list[float] | str), str) else given


def _parsed(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over {_MOST_BYTES // 10**6} MB. Put large tables in files of their own.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}. For draws, use `apportion analyze`.") from error
