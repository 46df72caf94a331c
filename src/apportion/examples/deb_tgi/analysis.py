"""Which estimates drive three summaries of tumour growth, directly and through their correlations.

After De Carlo and others (2023), whose tables of estimates were not available. Each set of values below says what
stands in for them.
"""

from pathlib import Path

import apportion as ap
from apportion.examples.deb_tgi.model import PACLITAXEL, delta_t, growth_metrics

SAMPLES = 100_000

# An example of the R package mvLognCorrEst, which has no names: matching it to these parameters is an inference.
KNOWN = {("m_u", "mu_u"): -0.6, ("m_u", "g_u"): -0.75, ("mu_u", "g_u"): 0.95, ("mu_u", "dV_max"): 0.75}
KNOWN |= {("mu_u", "Vu10"): -0.6, ("mu_u", "IVu50"): 0.75, ("g_u", "dV_max"): 0.6, ("g_u", "IVu50"): 0.75}
KNOWN |= {("dV_max", "W0"): 0.6, ("dV_max", "IVu50"): 0.75, ("R_b", "W0"): -0.95}
KNOWN |= {("k2", "IC50"): 0.75}  # assumed: the paper calls it strong
KNOWN_HIGH = KNOWN | {("R_b", "W0"): -0.94}  # lognormals with the high CVs cannot reach -0.95

# For DeltaT: paclitaxel's published estimates. R_b, IVu50 and all the CVs are assumed.
MEANS = PACLITAXEL | {"R_b": 0.02, "IVu50": 10.0}
LOW = dict.fromkeys(MEANS, 0.2) | {"mu_u": 0.05, "g_u": 0.05, "W0": 0.05, "m_u": 0.3}
HIGH = {name: 2 * cv for name, cv in LOW.items()}

# For TVDT and C_T: values solved backwards from the paper's 95% ranges, so agreeing with those proves nothing.
STAND_IN = MEANS | {"mu_u": 14.95, "k2": 0.13}
STAND_IN_HIGH = HIGH | {"mu_u": 0.5, "g_u": 0.5, "m_u": 0.5}

# Between tumour cell lines. These spreads and correlations are all assumed.
LINES = {"mu_u": 0.4, "g_u": 0.4, "m_u": 0.8, "k2": 0.6}
BETWEEN_LINES = {("mu_u", "g_u"): 0.75}
DOUBTS = {("mu_u", "g_u"): (0.0, 0.9), ("mu_u", "k2"): (-0.4, 0.4)}  # so these are given ranges too


def main(out: Path, seed: int = 0) -> None:
    low, high = (ap.complete_correlation(known, names=list(MEANS)) for known in (KNOWN, KNOWN_HIGH))
    print(f"Completed correlations\n{low.matrix.round(2).to_string()}")
    out.mkdir(parents=True, exist_ok=True)
    low.matrix.to_csv(out / "correlations.csv")

    lines = ap.LogNormal(mean={name: STAND_IN[name] for name in LINES}, cv=LINES, corr=BETWEEN_LINES)
    cases = {
        "growth-low": (ap.LogNormal(mean=STAND_IN, cv=LOW, corr=low), growth_metrics),
        "growth-high": (ap.LogNormal(mean=STAND_IN, cv=STAND_IN_HIGH, corr=high, repair=True), growth_metrics),
        "wasting-low": (ap.LogNormal(mean=MEANS, cv=LOW, corr=low), delta_t),
        "wasting-high": (ap.LogNormal(mean=MEANS, cv=HIGH, corr=high, repair=True), delta_t),
        "cell-lines": (lines, lambda x: growth_metrics(x)["C_T"].rename("C_T")),
    }
    for name, (inputs, model) in cases.items():
        ranges = ap.compare(inputs, model, budget=2 * SAMPLES, rng=seed)
        ranges.save(out / name / "ranges")
        stages = ap.two_stage_delta(inputs, model, budget=2 * SAMPLES, resamples=1_000, rng=seed)
        stages.save(out / name / "delta")
        print(f"\n# {name}", inputs.repair or "", ranges, stages, sep="\n\n")

    doubts = ap.uncertain_correlations(
        *cases["cell-lines"], ranges=DOUBTS, measures=["delta", "shapley"], budget=SAMPLES, rng=seed
    )
    doubts.save(out / "cell-lines" / "correlations")
    print("\n# cell-lines, with uncertain correlations", doubts, sep="\n\n")
