"""What each column of a table is for. All that is known about columns' names is in `RULES`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

from apportion.errors import InputError
from apportion.names import Patterns, list_names, match_names, matches_by_pattern, quote, require_unique

# A role that ends in ? is settled by what the column holds. If that does not fit, the column is an input.
Role: TypeAlias = Literal[
    "chain", "counter", "row name", "temperature", "sampler", "weight", "counter?", "warm-up?", "weight?"
]
Weights: TypeAlias = str | Literal[False] | None


class Rule(NamedTuple):
    """A column that `names` matches has the `role`, provided that another matches `beside`.

    In these regular expressions letter case is free, and a space or lone `_` stands for either, `.`, `-` or nothing.
    """

    role: Role
    names: str
    beside: str = ""


_DENSITY = "(post(erior)?|lik(e|elihood)?|lkl|prior|joint|density|prob(ability)?|data|evidence)"
_COUNTED = (
    "((mcmc|psa|mc|model) )?(sample|sim(ulation)?|run|rep(licat(e|ion))?|trial|step|sweep|gen(eration)?|state|particle"
    "|reali[sz]ation|row|draw|iter(ation)?)"
)
_NUMBER = "(id|no|nr|num(ber)?|index|idx|#)"

# The first rule that applies holds.
RULES = (
    Rule("chain", r"\.?chain(__| (id|idx))?|walker|replicate_id"),  # The last is RevBayes'.
    Rule("counter", r"\.?(draw|iter|iteration)(__)?"),
    Rule("row name", r"unnamed: 0(\.\d+)?|\.\.\.1|__index_level_0__|real_name"),  # pandas, readr, Arrow, PEST++
    Rule("counter?", rf"{_COUNTED}( {_NUMBER}\.?)?|{_NUMBER}|draws"),  # BEAST, MrBayes, PyStan 3, spreadsheets
    Rule("warm-up?", r"\.?(is )?(warm up|burn in|tune|tuning)(__)?|is_adapt|phase|stage"),  # PyStan 2, PyMC, Turing
    Rule("temperature", "index t", beside="ln posterior|ln pseudo prior.+"),  # MCSim
    # In pharmacology, `logWT` is the logarithm of a body weight.
    Rule("weight", r"\.?(log|ln) (importance )?weights?|(?-i:logwt|log w)"),  # posterior, dynesty
    Rule("weight", r"\.weight|(importance|sample|sampling|posterior|particle) weights?"),
    Rule("weight", "weight", beside="minuslogpost|logl|like|post"),  # cobaya, UltraNest, getdist, CosmoSIS
    Rule("weight", "(?-i:WEIGHT)", beside="(?-i:OBJ)"),  # NONMEM's SIR
    Rule("sampler", "(?-i:OBJ)", beside="(?-i:WEIGHT)"),
    Rule("weight?", "weights?|w|wts?|wgt|multiplicity"),  # pyABC writes `w`.
    Rule("sampler", ".+__|(?-i:lp|logp)|lprior|model_logp"),  # Stan, brms, PyMC. `Lp` and `logP` are parameters.
    Rule("sampler", rf"(-|(minus|neg(ative)?) )?(log|ln) {_DENSITY}|(log|ln) l|lnpr?|nll|deviance"),
    Rule("sampler", "(minuslogprior|chi2)_.+|chi 2|chi sq(uared?)?"),  # cobaya, getdist
    Rule("sampler", "ln pseudo prior.+"),  # MCSim
    Rule("sampler", "prior_.+", beside="lprior|b_intercept"),  # brms' draws from the prior
    Rule("sampler", "log(z|zerr|vol)|information|ncall", beside="logwt"),  # dynesty
    Rule("sampler", "lp|ll|lpr", beside="lpr"),  # BayesianTools
    Rule("sampler", "prior|like(lihood)?", beside="post(erior)?|joint"),  # BEAST, RevBayes, CosmoSIS
    Rule("sampler", "post(erior)?|joint|like", beside="prior|likelihood|weight"),
    Rule(  # BEAST's terms of the likelihood and of the tree's prior
        "sampler",
        r".+likelihood.*|(coalescent(constant|exponential)?|yulemodel|birthdeath|bayesianskyline)(\.t:.*)?"
        "|speciation|skyline|skygrid|branchrates",
        beside="posterior|joint",
    ),
    Rule(  # Hamiltonian and Metropolis steps, as ArviZ, PyMC, NumPyro and Turing report them
        "sampler",
        "accepted|is_accept|accept(ance)?_(rate|prob|stat)|mean_tree_accept|diverging|numerical_error|n_steps"
        "|n_leapfrog|tree_depth|reached_max_treedepth|(nom_)?step_size(_bar)?"
        "|(max_)?hamiltonian_energy(_error)?"
        "|(max_)?energy_error|index_in_trajectory|(largest|smallest)_eigval|(perf_counter|process_time)_(diff|start)",
    ),
    Rule("sampler", "(potential_)?energy|num_steps|tree_size|depth|divergences", beside="diverging"),
    Rule("sampler", "lp|divergent|energy", beside="lprior|accept_stat"),  # Stan's, after tidying
    Rule("sampler", "accept|scaling", beside="accepted"),
    Rule("sampler", "logα|η", beside="accepted"),  # noqa: RUF001  # Turing's adaptive Metropolis
    # The groups other than the posterior, in ArviZ's `to_dataframe`
    Rule("sampler", r"\('(sample_stats\w*|log_(likelihood|prior)|prior|\w+_(predictive|posterior)|predictions)',.+"),
)
_LABELS = ("chain", "counter", "row name", "temperature")


@dataclass(frozen=True)
class Roles:
    """The columns that matter, and notes on those that do not.

    Attributes:
        unsure: The columns whose role depends on what they hold. Until then, those that are selected are inputs.
        temperature: The column that says how far a row was tempered, and its value for none, if the names tell.
    """

    inputs: tuple[str, ...]
    chain: str | None
    counters: tuple[str, ...]
    weight: str | None
    notes: tuple[str, ...]
    unsure: Mapping[str, Role] = field(default_factory=dict)
    temperature: tuple[str, int | None] | None = None

    @property
    def numbers(self) -> list[str]:
        return [*self.inputs, self.weight] if self.weight else list(self.inputs)

    @property
    def labels(self) -> list[str]:
        return [name for name in (self.chain, *self.counters, self.temperature and self.temperature[0]) if name]

    @property
    def texts(self) -> list[str]:
        """What a table of unknown origin must give besides the numbers. A sampler's own format needs only `labels`."""
        return [*self.labels, *(name for name in self.unsure if name not in self.inputs)]


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.sub(r" |(?<!_)_(?=[a-z(])", "[ _.-]?", pattern), re.IGNORECASE)


def roles_by_name(names: Sequence[str]) -> dict[str, Role]:
    """The columns that a rule applies to."""
    found: dict[str, Role] = {}
    for rule in RULES:
        if not rule.beside or any(map(_compiled(rule.beside).fullmatch, names)):
            found = dict.fromkeys(filter(_compiled(rule.names).fullmatch, names), rule.role) | found
    return {name: found[name] for name in names if name in found}


def is_label(name: str) -> bool:
    return roles_by_name([name]).get(name) in ("chain", "counter")


def log_base(weight: str) -> float | None:
    """The base of the logarithms in a column of weights, or None if its name does not say that they are such."""
    found = re.search(r"(?:^|[\W_])(?:log(10|2)?|ln|lw$)", weight, re.IGNORECASE)
    return found and float(found[1] or math.e)


def assign_roles(names: Sequence[str], source: str, select: Patterns | None, weights: Weights) -> Roles:
    """Sort the columns of `source` into inputs, labels, a weight, and those to set aside."""
    require_unique(names, source)
    roles = roles_by_name(names)
    weight = _named_weight(names, weights)
    labels = [name for name, role in roles.items() if role in _LABELS and name != weight]
    chains, counters, tempered = (
        [name for name in labels if roles[name] == role] for role in ("chain", "counter", "temperature")
    )
    if len(chains) > 1:
        raise InputError(f"In {source}, {list_names(chains)} each label the chains. Remove or rename all but one.")
    candidates = [name for name in names if name not in labels and name != weight]
    aside = {name for name in candidates if roles.get(name) in ("sampler", "weight")}

    # A pattern overrules the names' meaning only when it matches nothing else, so `*` leaves `lp__` out.
    matches = [candidates] if select is None or not candidates else matches_by_pattern(candidates, select)
    named = {
        name for found in matches if select is not None and (len(found) == 1 or aside >= set(found)) for name in found
    }
    chosen = {name for found in matches for name in found if name in named or name not in aside}
    if not chosen:
        found = f"only {list_names(names)}, which describe the sampling" if names else "no columns"
        raise InputError(f"There are no inputs in {source}: it has {found}. Give a table with a column for each input.")
    if weights is None:
        weight = next((name for name in roles if roles[name] == "weight" and name not in chosen), None)
    settled = ("weight?",) if weights is not None else ()
    unsure = {name: role for name, role in roles.items() if role[-1] == "?" and role not in settled}

    others = [name for name in candidates if name not in chosen and name != weight]
    notes = [
        template.format(list_names(group))
        for template, group in [
            ("Used only to label the rows: {}.", labels),
            ("Set aside the sampler's own columns: {}.", [name for name in others if name in aside]),
            ("Left out the columns not selected: {}.", [name for name in others if name not in aside]),
        ]
        if group
    ]
    temperatures = sum(bool(_compiled("ln pseudo prior").match(name)) for name in names)
    return Roles(
        tuple(name for name in candidates if name in chosen),
        chains[0] if chains else None,
        tuple(counters),
        weight,
        tuple(notes),
        {name: role for name, role in unsure.items() if name not in named and name != weight},
        (tempered[0], temperatures - 1 if temperatures else None) if tempered else None,
    )


def _named_weight(names: Sequence[str], weights: Weights) -> str | None:
    if weights is None or weights is False:
        return None
    if not isinstance(weights, str):
        raise InputError("`weights` is the name of a column. Add the weights to the table, and pass that name.")
    found = match_names(names, weights)
    if len(found) > 1:
        raise InputError(f"The weights must be one column, but {quote(weights)} matches {list_names(found)}.")
    return found[0]
