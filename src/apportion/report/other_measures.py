"""Plain sentences on the measures that are no shares of the variance, and on pairs and verdicts."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from apportion.arrays import Bools, Floats
from apportion.report.findings import Findings
from apportion.report.glossary import MEASURES, NEGLIGIBLE, SMALL, ZERO, spoken
from apportion.report.tables import Grid, probabilities
from apportion.report.views import Single
from apportion.wording import agree, listing, percent, percent_bound, percent_range, significant, trends

MOST_PAIRS, MOST_VALUED = 3, 8
UNDERSTATED = 0.75  # rank correlations understate linear ones a little
# Below this sigma / mu*, an effect counts as close to linear; above this |mu| / mu*, as keeping its sign.
UNEVEN, ONE_SIGNED = 0.5, 0.9

_VERDICTS = {
    ("direct", "raises"): ("{} {} a direct effect, which dependence on other inputs raises.", "has", "have"),
    ("direct", "masks"): ("{} {} a direct effect, which dependence on other inputs masks.", "has", "have"),
    ("direct", "unchanged"): ("{} {} a direct effect, which dependence does not clearly change.", "has", "have"),
    ("direct", ""): ("{} {} a direct effect.", "has", "have"),
    ("indirect only", ""): ("{} {} only through dependence on other inputs.", "acts", "act"),
    ("none", ""): ("{} {} no effect that can be told from 0, at either stage.", "has", "have"),
}


def noise_level(findings: Findings, output: str | None, measure: str) -> float:
    """The value that an unrelated input stays below, or NaN."""
    noise = findings.detail("noise", output)
    return float(noise.loc[noise["measure"] == measure, "level"].max())


def read_lead(view: Single, findings: Findings) -> Iterator[str]:
    """The reading of an output that has no variance indices to show."""
    return _READERS[MEASURES[view.grid.lead].scale](view, findings)


def beyond_variance(view: Single, findings: Findings, influential: list[int]) -> Iterator[str]:
    """Inputs that the variance indices pass over, and delta does not."""
    grid = view.grid
    floor = np.fmax(findings.threshold, noise_level(findings, view.output, "delta"))
    slight = grid.peak().high < findings.threshold / 2
    found = [i for i in _ranked(grid, slight & (grid.measure("delta").low[0] > floor)) if i not in influential]
    if found:
        deltas = [spoken("delta", grid.measure("delta").estimate[0, i]) for i in found]
        yield (
            f"Despite small variance indices, learning {listing(grid.names(found), last='or')} would move the output's "
            f"distribution, with delta at {listing(deltas)}."
        )


def clear_pairs(view: Single, findings: Findings) -> pd.DataFrame:
    """The pairs that interact, the strongest first. An `echo` is no more than correlation passes on from a stronger."""
    table = findings.detail("pairs", view.output).dropna(subset="estimate").sort_values("estimate", ascending=False)
    clear = table[(table["low"] > ZERO) & (table["estimate"] >= NEGLIGIBLE / 2)]

    def link(rows: str, columns: str) -> Floats:
        found = findings.correlations.reindex(index=clear[rows], columns=clear[columns]).to_numpy(float)
        return np.square(np.nan_to_num(found))

    links = np.maximum(link("input", "input") * link("other", "other"), link("input", "other") * link("other", "input"))
    passed_on = (np.tril(links, -1) * clear["estimate"].to_numpy(float)).max(axis=1, initial=0)
    return clear.assign(echo=passed_on > UNDERSTATED * clear["estimate"].to_numpy(float))


def pairs(view: Single, findings: Findings) -> Iterator[str]:
    clear = clear_pairs(view, findings).head(MOST_PAIRS)
    found, echoes = (
        [f"{a} with {b} ({percent(share)})" for a, b, share in own[["input", "other", "estimate"]].to_numpy()]
        for own in (clear[~clear["echo"]], clear[clear["echo"]])
    )
    if found:
        yield f"The {agree(found, 'strongest interaction is', 'strongest interactions are')} {listing(found)}."
    if echoes:
        yield f"{listing(echoes)} may only echo that, through the inputs' correlations."


def interactions_along(outputs: dict[str, str], findings: Findings) -> Iterator[str]:
    """For a series of outputs, each with the words for it."""
    whole, by_pair = (findings.details.get(name) for name in ("nonadditive", "pairs"))
    if whole is None or by_pair is None or (whole := whole[whole["output"].isin(list(outputs))].dropna()).empty:
        return
    if whole["high"].max() < NEGLIGIBLE:
        yield f"The effects add up: interactions make at most {percent_bound(whole['high'].max())} of any variance."
        return
    peak, extent = (
        whole["output"].iloc[whole["estimate"].argmax()],
        percent_range(*whole["estimate"].agg(["min", "max"])),
    )
    own = by_pair[(by_pair["output"] == peak) & (by_pair["low"] > ZERO)].nlargest(1, "estimate")
    where = "".join(f", where {a} with {b} is the strongest pair" for a, b in own[["input", "other"]].to_numpy())
    yield f"Interactions make {extent} of the variance, and most at {outputs[peak]}{where}."


def _ranked(grid: Grid, chosen: Bools) -> list[int]:
    return [i for i in grid.ranking(np.inf) if chosen[i]]


def _valued(grid: Grid, inputs: list[int]) -> list[str]:
    estimate = grid.measure(grid.lead).estimate[0]
    return [f"{grid.inputs[i]} ({spoken(grid.lead, estimate[i])})" for i in inputs]


def _listed(grid: Grid, inputs: list[int]) -> str:
    return listing(_valued(grid, inputs), MOST_VALUED)


def unsettled_order(grid: Grid, inputs: list[int]) -> Iterator[str]:
    if tied := grid.tied(inputs):
        yield f"The intervals of {listing(grid.names(tied))} overlap, so their order is not settled."


def _distance(view: Single, findings: Findings) -> Iterator[str]:
    grid = view.grid
    values, level = grid.measure(grid.lead), noise_level(findings, view.output, grid.lead)
    null = (values.estimate[0] <= level) | (values.low[0] < ZERO)
    if len(tests := findings.detail("tests", view.output)):
        null = ~np.isin(grid.inputs, tests.loc[tests["dependent"], "input"].tolist())
    verdicts = findings.detail("verdicts", view.output)
    null |= np.isin(grid.inputs, verdicts.loc[verdicts["verdict"] == "none", "input"].tolist())
    if found := _ranked(grid, ~null & np.isfinite(values.estimate[0])):
        yield f"The inputs that move the output's distribution, by {MEASURES[grid.lead].noun}: {_listed(grid, found)}."
        yield from unsettled_order(grid, found)
    if len(verdicts):
        # Only a direct effect can be raised or masked.
        changes = verdicts["dependence"].fillna("").where(verdicts["verdict"] == "direct", "")
        for (verdict, change), (sentence, *verbs) in _VERDICTS.items():
            names = verdicts.loc[(verdicts["verdict"] == verdict) & (changes == change), "input"].tolist()
            if inputs := grid.names(_ranked(grid, np.isin(grid.inputs, names))):
                yield sentence.format(listing(inputs, 8), agree(inputs, *verbs))
    elif inputs := grid.names(_ranked(grid, null)):
        noise = f": noise alone can reach {spoken(grid.lead, level)}" if np.isfinite(level) else ""
        yield f"The {agree(inputs, 'effect', 'effects')} of {listing(inputs)} cannot be told from 0{noise}."


def _signed(view: Single, findings: Findings) -> Iterator[str]:
    grid = view.grid
    values = grid.measure(grid.lead)
    weak = (values.low[0] > -SMALL) & (values.high[0] < SMALL)
    rising, falling = (values.low[0] > 0) & ~weak, (values.high[0] < 0) & ~weak
    rises, falls = (_valued(grid, _ranked(grid, chosen)) for chosen in (rising, falling))
    if ways := trends({"rises": rises, "falls": falls}, MOST_VALUED):
        yield f"With the other inputs' trends removed, {view.name} {ways}."
    if flat := grid.names(_ranked(grid, weak | ((values.low[0] <= 0) & (values.high[0] >= 0)))):
        yield f"No clear trend for {listing(flat)}. An input whose effect rises and then falls can still matter."


def _bound(view: Single, findings: Findings) -> Iterator[str]:
    grid = view.grid
    high = grid.measure(grid.lead).high[0]
    small = high < min(SMALL, findings.threshold)
    if large := _ranked(grid, ~small & np.isfinite(grid.sizes(grid.lead)[0])):
        yield f"The bounds on the total index leave room for {_listed(grid, large)} to matter, but do not rank them."
    if inputs := _ranked(grid, small):
        yield (
            f"{listing(grid.names(inputs))} {agree(inputs, 'accounts', 'each account')} for at most "
            f"{percent_bound(high[inputs].max())} of the variance, interactions included."
        )


def _units(view: Single, findings: Findings) -> Iterator[str]:
    grid = view.grid
    size, noun = grid.measure(grid.lead), MEASURES[grid.lead].noun
    small = size.high[0] < SMALL * np.nanmax(size.estimate)
    large = _ranked(grid, ~small & np.isfinite(size.estimate[0]))
    yield f"The inputs with the largest effects, by {noun}: {_listed(grid, large)}."
    yield from unsettled_order(grid, large)
    mu, mu_star, sigma = (grid.measure(name).estimate[0] for name in ("mu", "mu_star", "sigma"))
    rising, falling = (grid.names([i for i in large if sign * mu[i] > ONE_SIGNED * mu_star[i]]) for sign in (1, -1))
    if ways := trends({"rises": rising, "falls": falling}):
        yield f"In nearly all the steps taken, {view.name} {ways}."
    if uneven := grid.names([i for i in large if sigma[i] > UNEVEN * mu_star[i]]):
        varies = agree(uneven, "The effect of {} varies", "The effects of {} vary").format(listing(uneven))
        yield f"{varies} from place to place, which points to curvature or interactions."
    if inputs := grid.names(_ranked(grid, small)):
        matter = agree(inputs, "matters", "matter")
        yield f"{listing(inputs)} {matter} little: {noun} is under {SMALL:.0%} of the largest."


_READERS: dict[str, Callable[[Single, Findings], Iterator[str]]] = {
    "distance": _distance,
    "signed": _signed,
    "bound": _bound,
    "units": _units,
}


def probability(view: Single, findings: Findings) -> Iterator[str]:
    """How likely an output's event is. It is told by the rarer outcome, which has the digits that matter."""
    if not (event := findings.event(view.output)):
        return
    numbers = probabilities(findings, [view.output])[:, 0]
    usual = bool(numbers[0] > 0.5)
    chance, low, high = 1 - numbers[[0, 2, 1]] if usual else numbers
    what = f"The chance that {view.name} is {'not ' * usual}{event}{f' {view.unit}' * bool(view.unit)} is"
    if low <= 0:
        yield f"{what} at most {significant(100 * high, 2)}%."
    else:
        estimate, *limits = (f"{significant(100 * value)}%" for value in (chance, low, high))
        yield f"{what} {estimate}, or about 1 in {float(f'{1 / chance:.2g}'):,.0f} (interval {' to '.join(limits)})."
