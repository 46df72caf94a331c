"""What `apportion inspect` prints."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from apportion.draws import Draws, list_names
from apportion.draws.derived import Derived, find_derived
from apportion.joints import Joint
from apportion.names import quote
from apportion.readers.ranges import Imported
from apportion.wording import inert

_MOST_LINES = 200
_SAMPLE = 100_000
_FUNCTIONS = {
    "linear": "a linear function",
    "multiplicative": "a product of powers",
    "monotone": "a monotone function",
    "smooth": "a non-linear function",
}


def describe(inputs: Draws | Joint) -> str:
    """What was read and dropped, a line for each input, what the draws are worth, and which columns are derived."""
    parts = _about_draws(inputs) if isinstance(inputs, Draws) else _about_joint(inputs)
    return "\n\n".join("\n".join(map(inert, lines)) for lines in parts if lines)


def _about_draws(draws: Draws) -> list[list[str]]:
    diagnostics = draws.diagnostics
    means = np.average(draws.values, axis=0, weights=draws.weights)
    with np.errstate(over="ignore"):
        spreads = np.sqrt(np.average((draws.values - means) ** 2, axis=0, weights=draws.weights))
    table = pd.DataFrame({"mean": means, "sd": spreads}, index=list(draws.names))
    table.loc[list(draws.categories)] = np.nan
    columns = {
        "mean": _formatted(table["mean"], "{:.7g}"),
        "sd": _formatted(table["sd"].where(diagnostics.table["ess"].notna().to_numpy()), "{:.4g}"),
        "ess": _formatted(diagnostics.table["ess"], "{:,.0f}"),
        "rhat": _formatted(diagnostics.table["rhat"], "{:.3f}"),
    }
    return [list(draws.notes), _table(draws.names, columns), list(diagnostics.notes), _about_derived(draws)]


def _about_derived(draws: Draws) -> list[str]:
    if len(draws.names) == 1:
        return []
    found, unexamined = find_derived(draws)
    lines = [f"  {_sentence(derived)}" for derived in found]
    if found:
        advice = (
            "Inputs that determine each other share their effects, and none has an effect of its own. "
            "Name only those that the model reads with `--inputs`."
        )
        lines = ["Derived columns:", *lines, advice]
    elif not unexamined:
        lines.append("No column was found to be a function of the others.")
    if unexamined:
        cause = "There are too few distinct draws, or too many columns"
        lines.append(f"{cause}, to tell whether these are derived: {list_names(unexamined, 4)}.")
    return lines


def _sentence(derived: Derived) -> str:
    within = f", to within {derived.error:.2%} of its spread" if derived.error >= 5e-5 else ""
    return f"{quote(derived.name)} is {_FUNCTIONS[derived.kind]} of {list_names(derived.parents)}{within}."


def _about_joint(joint: Joint) -> list[list[str]]:
    linked = [f"These depend on each other: {list_names(joint.dependent)}."] if joint.dependent else []
    if isinstance(joint, Imported):
        columns = {
            str(name): _formatted(column, "{:.7g}") if column.dtype.kind == "f" else list(map(inert, column))
            for name, column in joint.table.items()
        }
        return [list(joint.notes), _table(joint.names, columns), linked]
    rows = joint.sample(min(_SAMPLE, 20 * _SAMPLE // len(joint.names)), rng=0)
    numbers = rows.assign(**dict.fromkeys(joint.categories, np.nan))
    columns = {f"{share:.1%}": _formatted(numbers.quantile(share), "{:.3g}") for share in (0.025, 0.5, 0.975)}
    notes = [f"The inputs follow {joint.description}. The percentiles are those of {len(rows):,} random rows."]
    return [notes, _table(joint.names, columns), linked]


def _formatted(numbers: Iterable[float], form: str) -> list[str]:
    return ["-" if np.isnan(number) else form.format(number) for number in numbers]


def _table(names: tuple[str, ...], columns: dict[str, list[str]]) -> list[str]:
    frame = pd.DataFrame({"input": list(map(inert, names))} | columns).head(_MOST_LINES)
    more = [f"... and {len(names) - len(frame):,} more"] if len(names) > len(frame) else []
    return [*frame.to_string(index=False).split("\n"), *more]
