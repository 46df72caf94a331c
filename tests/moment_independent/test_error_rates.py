"""How often intervals miss and null inputs are flagged. Run with -s to see the rates."""

import numpy as np
import pytest
from moment_independent.delta_cases import CASES, chain, gaussian_delta, table

import apportion as ap

pytestmark = pytest.mark.slow

SOURCES = pytest.mark.parametrize(("rows", "correlation"), [(2_000, 0.0), (8_000, 0.95)], ids=["independent", "chain"])


def covers(found, truth):
    return ((found.low <= truth) & (truth <= found.high)).to_numpy()


@SOURCES
def test_delta_covers(rows, correlation):
    hits = []
    for seed in range(200):
        x, z = chain(np.random.default_rng(seed), rows, 2, correlation).T
        outputs = {name: case.output(x, z) for name, case in CASES.items()}
        found = ap.delta(table(x[:, None]), outputs=outputs, null="noise", rng=seed).to_frame()
        hits.append(covers(found, [case.delta for case in CASES.values()]))
    rates = dict(zip(CASES, np.mean(hits, axis=0).tolist(), strict=True))
    print(f"\ncoverage {np.mean(hits):.3f}", rates)
    assert np.mean(hits) > 0.94 and min(rates.values()) > 0.85


@SOURCES
def test_transport_and_pawn_cover_and_hold_their_level(rows, correlation):
    for study, options, value in [(ap.optimal_transport, {}, 1 - np.sqrt(0.5)), (ap.pawn, {"slices": 2}, 0.25)]:
        hits, flags = [], []
        for seed in range(100):
            x = table(chain(np.random.default_rng(seed), rows, 6, correlation))
            result = study(x, outputs=x.x1 + x.x2, rng=seed, **options)
            hits.append(covers(result.to_frame(), [value, value, 0, 0, 0, 0]))
            flags.append(result.to_frame().estimate[2:] > result.details["noise"].level[0])
        print(f"\n{study.__name__}: coverage {np.mean(hits):.3f}, false positives {np.mean(flags):.3f}")
        assert np.mean(hits, axis=0).min() > 0.88 and np.mean(flags) < 0.085


@SOURCES
@pytest.mark.parametrize("null", ["permutation", "noise"])
def test_false_verdicts(rows, correlation, null):
    flagged, direct, hits = [], [], []
    for seed in range(100):
        x = table(chain(np.random.default_rng(seed), rows, 23, correlation))
        x["x3"] = 0.9 * x.x1 + np.sqrt(0.19) * x.x3
        result = ap.two_stage_delta(x, lambda x: x.x1 + x.x2, null=null, rng=seed)
        verdicts = result.details["verdicts"].verdict
        assert verdicts[:2].eq("direct").all() and verdicts[2] != "none"
        flagged.append(verdicts[3:] != "none")
        direct.append(verdicts[2:] == "direct")
        hits.append(covers(result.to_frame().query("measure == 'delta_independent'")[:2], gaussian_delta(0.5**0.5)))
    print(
        f"\n{null}: not none {np.mean(flagged):.3f}, direct {np.mean(direct):.3f}, stage 1 covers {np.mean(hits):.3f}"
    )
    assert np.mean(hits) > 0.93
    if null == "permutation":
        assert 0.02 < np.mean(flagged) < 0.07 and np.mean(direct) < 0.04
    else:
        assert np.mean(flagged) > 0.1


@pytest.mark.parametrize("shape", [np.exp, np.sign, lambda y: y.clip(0)], ids=["skewed", "binary", "zero-inflated"])
def test_the_level_holds_for_tied_and_slow_inputs_together(shape):
    flags = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        slow, fast = chain(rng, 4_000, 4, 0.9), chain(rng, 4_000, 2, 0.0)
        x = table(np.column_stack([slow[:, 0], np.sign(slow[:, 1]), slow[:, 2].round(), fast[:, 0], fast[:, 1] > 1]))
        result = ap.delta(x, outputs=shape(slow[:, 3]), rng=seed)
        flags.append(result.to_frame().estimate > result.details["noise"].level[0])
    print("\nfalse positives by input", np.mean(flags, axis=0))
    assert np.mean(flags, axis=0).max() < 0.12
