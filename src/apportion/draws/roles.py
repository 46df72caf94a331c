"""What each column of a table is for, judged by its name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from apportion.errors import InputError
from apportion.names import Patterns, list_names, match_names, matches_by_pattern, quote, require_unique

LOG_WEIGHT = ".log_weight"
_CHAIN = re.compile(r"\.?chain(__|_id)?", re.IGNORECASE)
_COUNTER = re.compile(r"\.?(draw|iter|iteration)(__)?", re.IGNORECASE)
_ROW_NAMES = re.compile(
    r"Unnamed: 0(\.\d+)?|\.\.\.1|__index_level_0__"
)  # What pandas, readr and Arrow call a saved index.
# `logP` and `Lp` are not here: in pharmacology and physiology they are parameters.
_SAMPLER = re.compile(
    r".+__|lp|(?i:(log|ln)[ _.-]?(post(erior)?|lik(e|elihood)?|prior|joint|density|prob(ability)?|data)"
    r"|accepted|is_accept|acceptance_rate|deviance|diverging|numerical_error|n_steps|tree_depth|(nom_)?step_size"
    r"|(max_)?hamiltonian_energy(_error)?)"
)
# Turing's adaptive Metropolis writes these three together. Alone, the first two may well be parameters.
_ADAPTIVE_METROPOLIS = {"logα", "η", "accepted"}  # noqa: RUF001


@dataclass(frozen=True)
class Roles:
    """The columns that matter, and notes on those that do not."""

    inputs: tuple[str, ...]
    chain: str | None
    counters: tuple[str, ...]
    weight: str | None
    notes: tuple[str, ...]

    @property
    def numbers(self) -> list[str]:
        return [*self.inputs, self.weight] if self.weight else list(self.inputs)

    @property
    def labels(self) -> list[str]:
        return [self.chain, *self.counters] if self.chain else list(self.counters)


def is_label(name: str) -> bool:
    return bool(_CHAIN.fullmatch(name) or _COUNTER.fullmatch(name))


def is_row_name(name: str) -> bool:
    return bool(_ROW_NAMES.fullmatch(name))


def assign_roles(names: Sequence[str], source: str, select: Patterns | None, weights: str | None) -> Roles:
    """Sort the columns of `source` into inputs, labels, a weight, and those to set aside."""
    require_unique(names, source)
    chains = [name for name in names if _CHAIN.fullmatch(name)]
    if len(chains) > 1:
        raise InputError(f"In {source}, {list_names(chains)} each label the chains. Remove or rename all but one.")
    counters = [name for name in names if _COUNTER.fullmatch(name)]
    row_names = [name for name in names if is_row_name(name)]
    labels = chains + counters + row_names
    weight = _weight_column(names, weights)
    candidates = [name for name in names if name not in labels and name != weight]

    sampler = {name for name in candidates if _SAMPLER.fullmatch(name)}
    if _ADAPTIVE_METROPOLIS.issubset(candidates):
        sampler |= _ADAPTIVE_METROPOLIS
    chosen = set(candidates) - sampler if select is None or not candidates else _selected(candidates, sampler, select)
    if not chosen:
        found = f"only {list_names(names)}, which describe the sampling" if names else "no columns"
        raise InputError(f"There are no inputs in {source}: it has {found}. Give a table with a column for each input.")

    others = [name for name in candidates if name not in chosen]
    notes = [
        template.format(list_names(group))
        for template, group in [
            ("Used only to label the rows: {}.", labels),
            ("Set aside the sampler's own columns: {}.", [name for name in others if name in sampler]),
            ("Left out the columns not selected: {}.", [name for name in others if name not in sampler]),
            ("Weighted the draws by {}.", [weight] if weight else []),
            (
                "Kept {} as an input. If it holds the draws' weights, name it with `weights=` (`--weights`).",
                [name for name in candidates if name in chosen and name.lower() in ("weight", "weights")],
            ),
        ]
        if group
    ]
    inputs = tuple(name for name in candidates if name in chosen)
    return Roles(inputs, chains[0] if chains else None, tuple(counters), weight, tuple(notes))


def _weight_column(names: Sequence[str], weights: str | None) -> str | None:
    if weights is None:
        return LOG_WEIGHT if LOG_WEIGHT in names else None
    if not isinstance(weights, str):
        raise InputError("`weights` is the name of a column. Add the weights to the table, and pass that name.")
    found = match_names(names, weights)
    if len(found) > 1:
        raise InputError(f"The weights must be one column, but {quote(weights)} matches {list_names(found)}.")
    return found[0]


def _selected(candidates: Sequence[str], sampler: set[str], select: Patterns) -> set[str]:
    """A pattern takes sampler columns only when it matches nothing else, so `*` leaves `lp__` out."""
    return {name for found in matches_by_pattern(candidates, select) for name in set(found) - sampler or found}
