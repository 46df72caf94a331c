"""Values of information against closed forms, by every route."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from decision_cases import CASES, FLOOD, LINEAR, TREATMENTS, WAVES, beside
from scipy import signal, stats
from truths import Counted

import apportion as ap

NORMALS = ap.Copula({"a": stats.norm(1, 1), "b": stats.norm(0, 2)})


def act_or_wait(x):
    return {"wait": 0 * x.a, "act": x.a - x.b}


def normal_value(mean, sd):
    """Of learning a normal gain."""
    return sd * stats.norm.pdf(mean / sd) - abs(mean) * stats.norm.sf(abs(mean) / sd)


NORMAL_TRUTH = pd.Series(
    {("evpi", ""): normal_value(1, 5**0.5), ("evppi", "a"): normal_value(1, 1), ("evppi", "b"): normal_value(1, 2)}
)


def assert_close(result, truth, *, widest):
    """Within twice the interval's reach, and no interval's half-width above `widest` times the EVPI."""
    rows, slack = beside(result, truth), 2e-4 * truth["evpi", ""]  # for the truth's own integration
    values = rows.drop(["chance_wrong", "acceptability"], level=0, errors="ignore")
    assert ((values.high - values.low) / 2 <= widest * truth["evpi", ""]).all(), rows
    assert rows.truth.between(2 * rows.low - rows.estimate - slack, 2 * rows.high - rows.estimate + slack).all(), rows


def test_the_published_example_from_a_model():
    truth = TREATMENTS.truth((10_000,))[10_000]
    published = [1047, 248, 841, 538]
    assert truth.droplevel(0)[["", "response", "trial", "duration"]].tolist() == pytest.approx(published, abs=2)
    model = Counted(TREATMENTS.model)
    result = ap.value_of_information(
        TREATMENTS.joint, model, willingness_to_pay=10_000, sets=TREATMENTS.sets, budget=2_000, rng=0
    )
    assert len(model.rows) == result.runs <= 2_000
    assert result.best == "new"
    assert_close(result, truth, widest=0.02)
    assert (beside(result, truth).eval("estimate - truth").abs() < 0.0075 * truth["evpi", ""]).all()


def test_a_choice_that_is_seldom_wrong_is_as_accurate():
    """Blocks of one Sobol' sequence share an error of 2 to 3% of the EVPI on the set `trial`."""

    def expected(means, cov):
        y = TREATMENTS.expected(means, cov)
        return {
            name: 1e4 * y[f"effect_{name}"] - y[f"cost_{name}"] - 6_000 * (name == "new") for name in ("old", "new")
        }

    case = replace(TREATMENTS, expected=expected, sets={"trial": TREATMENTS.sets["trial"]})
    result = ap.value_of_information(case.joint, case.model, sets=case.sets, budget=2_000, rng=1)
    assert_close(result, case.truth(), widest=0.012)


def test_three_options_with_overlapping_sets_and_studies():
    result = ap.value_of_information(
        LINEAR.joint, LINEAR.model, sets=LINEAR.sets, studies=LINEAR.studies, simulations=100_000, rng=0
    )
    assert result.runs < 1_100, "with no budget, an exact surrogate needs one round"
    assert_close(result, LINEAR.truth(), widest=0.01)
    means = result.rows("net_benefit")
    assert means.estimate.to_dict() == pytest.approx({"wait": 0, "act": 1, "hedge": 0.9}, abs=0.003)


@pytest.mark.parametrize("case", [FLOOD, WAVES])
def test_a_table_of_a_model_with_steps_or_waves(case):
    x = case.draws(4_000, 0)
    result = ap.value_of_information(x, outputs=case.model(x), sets=case.sets, studies=case.studies, rng=0)
    assert_close(result, case.truth(), widest=0.1)


def test_a_tables_evpi_and_chances_are_those_of_a_spreadsheet():
    x = LINEAR.draws(1_000, 1)
    y = LINEAR.model(x)
    result = ap.value_of_information(x.join(y), outputs=list(y), rng=0)
    assert result.rows("evpi").estimate.item() == pytest.approx(y.max(axis=1).mean() - y.mean().max())
    assert result.rows("net_benefit").estimate.to_dict() == pytest.approx(y.mean().to_dict())
    assert result.rows("acceptability").estimate.to_dict() == pytest.approx(
        y.idxmax(axis=1).value_counts(normalize=True).to_dict()
    )


def test_every_willingness_to_pay_has_its_own_values():
    prices, x = (2_000, 5_000, 10_000, 40_000), TREATMENTS.draws(3_000, 0)
    result = ap.value_of_information(x, outputs=TREATMENTS.model(x), willingness_to_pay=prices, rng=0)
    truth = TREATMENTS.truth(prices).drop(list(TREATMENTS.sets), level=1)
    assert [result.at(price).best for price in prices] == ["old", "new", "new", "new"]
    for price in prices:
        assert_close(result.at(price), truth[price], widest=0.16)


def test_more_draws_than_runs_are_all_used():
    x, model = NORMALS.sample(20_000, 0), Counted(act_or_wait)
    result = ap.value_of_information(x, model, budget=200, rng=0)
    assert len(model.rows) <= 200 and model.rows.a.isin(x.a).all()
    assert_close(result, NORMAL_TRUTH, widest=0.04)  # 200 rows alone would give about 0.25


def test_weights_count():
    x = ap.Copula({"a": stats.norm(0, 1.5), "b": stats.norm(0, 2)}).sample(8_000, 0)
    draws = ap.as_draws(x.assign(w=stats.norm(1, 1).pdf(x.a) / stats.norm(0, 1.5).pdf(x.a)), weights="w")
    assert_close(ap.value_of_information(draws, act_or_wait, rng=0), NORMAL_TRUTH, widest=0.08)


def test_a_slow_chain_widens_the_intervals():
    widths, case = [], replace(LINEAR, sets={}, errors={})
    for memory in (0, 0.9):
        result = ap.value_of_information(chain(case, 8_000, 0, memory), case.model, rng=0)
        assert_close(result, case.truth(), widest=0.3)
        widths.append(result.rows("evppi").eval("high - low")["b"])
    assert widths[1] > 2.5 * widths[0]


def test_a_binomial_study_raw_or_summarised_and_a_test_with_labels():
    patients, prior = 30, stats.beta(3, 5)
    studies = {
        "count": lambda x, rng: rng.binomial(patients, x.p),
        "raw": lambda x, rng: rng.random((len(x), patients)) < x[["p"]].to_numpy(),
        "one": lambda x, rng: np.where(rng.random(len(x)) < x.p, "responds", "does not"),
        "useless": lambda x, rng: {"noise": rng.random(len(x)), "constant": 0 * x.p},
    }

    def exact(count):
        seen = np.arange(count + 1)
        return stats.betabinom(count, 3, 5).pmf(seen) @ np.maximum((3 + seen) / (8 + count) - 0.4, 0)

    truth = {("evpi", ""): prior.expect(lambda p: p - 0.4, lb=0.4), ("evsi", "useless"): 0, ("evsi", "one"): exact(1)}
    truth |= {("evsi", name): exact(patients) for name in ("count", "raw")}
    result = ap.value_of_information(
        ap.Copula({"p": prior}),
        lambda x: {"old": 0.4 + 0 * x.p, "new": x.p},
        studies=studies,
        simulations=50_000,
        rng=0,
    )
    assert_close(result, pd.Series(truth), widest=0.03)


def test_categories_a_fixed_input_and_a_dirichlet():
    inputs = ap.Blocks(
        {"kind": ap.Categorical({"a": 0.2, "b": 0.3, "c": 0.5}), "dose": 5}, ap.Dirichlet({"p": 2, "q": 3, "r": 5})
    )
    result = ap.value_of_information(
        inputs,
        lambda x: {"no": 0 * x.p, "yes": np.where(x.kind == "b", 0.2, -0.1) + x.p - 0.2},
        sets={"q and r": ["q", "r"]},
        budget=500,
        rng=0,
    )
    beyond = {level: stats.beta(2, 8).expect(lambda p, level=level: p - level, lb=level) for level in (0, 0.21, 0.3)}
    truth = {"kind": 0.3 * 0.2, "dose": 0, "p": beyond[0.21], "q and r": beyond[0.21]}
    truth = {("evppi", name): value for name, value in truth.items()}
    assert_close(result, pd.Series({("evpi", ""): 0.3 * beyond[0] + 0.7 * beyond[0.3]} | truth), widest=0.02)


def test_a_constraint_needs_no_conditionals():
    """Given u + v > 1, u has the density 2u, and v then has the mean 1 - u / 2."""
    inputs = ap.Copula({"u": stats.uniform(), "v": stats.uniform()}).where(lambda x: x.u + x.v > 1)
    result = ap.value_of_information(inputs, lambda x: {"a": x.v, "b": 0 * x.v + 0.75}, budget=500, rng=0)
    truth = {("evpi", ""): 11 / 192, ("evppi", "v"): 11 / 192, ("evppi", "u"): 1 / 48}
    assert_close(result, pd.Series(truth), widest=0.03)


def test_a_stochastic_models_noise_is_worth_nothing():
    noise = np.random.default_rng(0)
    result = ap.value_of_information(
        NORMALS, lambda x: {"wait": 0 * x.a, "act": x.a - x.b + noise.normal(0, 2, len(x))}, budget=4_000, rng=0
    )
    assert "stochastic" in " ".join(result.notes)
    assert result.rows("evpi").estimate.item() == pytest.approx(normal_value(1, 5**0.5), abs=0.06)  # not 0.76
    assert result.rows("chance_wrong").estimate.item() == pytest.approx(stats.norm.sf(5**-0.5), abs=0.02)  # not 0.37
    assert_close(result, NORMAL_TRUTH, widest=0.5)


def test_a_table_says_when_much_of_its_evpi_may_be_noise():
    x = NORMALS.sample(4_000, 0)
    y = pd.DataFrame(act_or_wait(x))
    noisy = y.assign(act=y.act + np.random.default_rng(1).normal(0, 2, len(x)))
    result = ap.value_of_information(x, outputs=noisy, sets={"all": "*"}, rng=0)
    assert "stochastic model's noise" in " ".join(result.notes)
    assert result.rows("evppi").estimate["all"] == pytest.approx(normal_value(1, 5**0.5), abs=0.08)  # 3 errors
    assert "noise" not in " ".join(ap.value_of_information(x, outputs=y, rng=0).notes)


def test_dropped_runs_give_the_values_where_the_model_succeeds():
    inputs = ap.Copula({"u": stats.uniform(), "v": stats.uniform()})

    def model(x):
        return {"a": x.v.where(x.u + x.v > 1), "b": 0 * x.v + 0.75}

    with pytest.raises(ap.FailedRunsError):
        ap.value_of_information(inputs, model, budget=4_000, rng=0)
    result = ap.value_of_information(inputs, model, budget=4_000, failures="drop", rng=0)
    assert "given that the model succeeds" in " ".join(result.notes)
    assert_close(result, pd.Series({("evpi", ""): 11 / 192, ("evppi", "u"): 1 / 48}), widest=0.15)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e7)])
def test_values_follow_the_units_and_ignore_what_all_options_share(scale, shift):
    x = NORMALS.sample(500, 0)
    y = pd.DataFrame(act_or_wait(x))
    plain = ap.value_of_information(x, outputs=y, rng=0).rows("evppi")
    moved = ap.value_of_information(x, outputs=(scale * y).add(shift * x.b, axis=0).iloc[:, ::-1], rng=0).rows("evppi")
    assert np.allclose(moved / scale, plain, rtol=1e-4)


def test_a_seed_repeats_and_another_differs():
    x = LINEAR.draws(500, 0)
    first, again, other = (
        ap.value_of_information(x, LINEAR.model, sets=LINEAR.sets, studies=LINEAR.studies, rng=seed)
        for seed in (0, 0, 1)
    )
    assert first == again and not first.values.equals(other.values)


def chain(case, count, seed, memory=0.8):
    noise = np.random.default_rng(seed).standard_normal((len(case.mean), count + 100))
    scores = signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)[:, 100:]
    return pd.DataFrame((np.linalg.cholesky(case.cov) @ scores).T + list(case.mean.values()), columns=list(case.mean))


ROUTES = {
    "100 runs": lambda case, seed: {"inputs": case.joint, "model": case.model, "budget": 100},
    "1,000 runs": lambda case, seed: {"inputs": case.joint, "model": case.model, "budget": 1_000},
    "1,000 rows": lambda case, seed: {"inputs": (x := case.draws(1_000, seed)), "outputs": case.model(x)},
    "a chain of 4,000": lambda case, seed: {"inputs": (x := chain(case, 4_000, seed)), "outputs": case.model(x)},
}


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
def test_coverage(route):
    tables = []
    for case in CASES.values():
        outputs = case.given(dict.fromkeys(case.mean, 0))
        means, highest = outputs.mean(), outputs.max(axis=1)
        for seed in range(20):
            asked = {"sets": case.sets, "studies": case.studies, "simulations": 2**16, "rng": seed}
            result = ap.value_of_information(**ROUTES[route](case, seed), **asked)
            of_choice = {
                "net_benefit": means,
                "incremental_net_benefit": means - means[result.best],
                "chance_wrong": pd.Series({"": (highest > outputs[result.best]).mean()}),
            }
            values = case.truth()
            tables.append(
                beside(result, pd.concat([values[~values.index.isin([("chance_wrong", "")])], pd.concat(of_choice)]))
            )
    rows = pd.concat(tables)
    rows = rows[rows.truth.abs() > 1e-3]  # a value of 0 is nearly always covered
    covered = rows.truth.between(rows.low - 1e-4, rows.high + 1e-4).groupby(level=0).mean()  # the truth's own error
    print(route, covered.round(3).to_dict())
    # 60 independent trials of a 95% interval cover less than 85% of the time once in 1,000.
    assert (covered >= 0.85).all(), covered
