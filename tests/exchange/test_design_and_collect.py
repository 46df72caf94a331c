"""Studies whose model runs elsewhere."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import uniform

import apportion as ap
from apportion.models.run_tables import read_results
from apportion.study.external import collect, design

UNIFORM = ap.Copula({name: uniform() for name in ("u1", "u2", "u3")})
OPTIONS = {"budget": 600, "rng": 0, "shards": 10}


def simulate(runs):
    return pd.DataFrame({"run_id": runs["run_id"], "y": 2 * runs["u1"] + runs["u2"]})


def checked(folder, standing, simulate=simulate):
    """The result, after the small round that checks the simulator."""
    assert standing.result is None and len(standing.runs) <= 16
    return collect(folder, simulate(standing.runs)).result


def saved(table, path, **options):
    table.to_csv(path, index=False, **options)
    return path


def estimates(result, measure):
    return result.to_frame().query("measure == @measure")["estimate"].tolist()


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    design(UNIFORM, folder := tmp_path_factory.mktemp("planned"), **OPTIONS)
    return folder


@pytest.fixture
def folder(planned, tmp_path):
    return shutil.copytree(planned, tmp_path / "design")


@pytest.fixture
def results(folder):
    return simulate(pd.read_csv(folder / "runs.csv"))


def test_results_in_any_order(folder, results, tmp_path):
    shuffled = results.sort_values("run_id", key=lambda ids: ids.astype(str).str[::-1])
    result = checked(folder, collect(folder, saved(shuffled, tmp_path / "r.csv")))
    for measure in ("first_full", "total_independent"):
        assert estimates(result, measure) == pytest.approx([0.8, 0.2, 0], abs=0.005)
    assert str(tmp_path / "r.csv") in result.files
    assert collect(folder).result == result


def test_the_runs_are_written_in_full(folder):
    rows = ap.Study(UNIFORM, budget=600, fewest_rounds=True, rng=0).plan()
    assert_frame_equal(pd.read_csv(folder / "runs.csv").drop(columns="run_id"), rows, check_exact=True)


def test_ten_shards_with_one_missing_and_one_twice(folder, tmp_path):
    shards = [pd.read_csv(folder / f"shards/runs-{number}.csv") for number in range(1, 11)]
    files = [saved(simulate(shard), tmp_path / f"r{number}.csv") for number, shard in enumerate(shards)]
    standing = collect(folder, *files[:3], *files[4:], files[0])
    assert standing.result is None
    assert list(standing.missing) == list(shards[3]["run_id"])
    assert f"run_id {standing.missing[0]} to {standing.missing[-1]}" in str(standing)
    assert_frame_equal(pd.read_csv(folder / "retry.csv"), shards[3], check_exact=True)
    assert 540 < checked(folder, collect(folder, files[3])).runs <= 600
    assert not (folder / "retry.csv").exists()


def test_a_conflict_is_refused_and_nothing_is_taken(folder, results, tmp_path):
    collect(folder, results[:10])
    results.loc[3, "y"] += 0.01
    with pytest.raises(ap.InputError, match=rf"Run {results['run_id'][3]} has two results.*line 5 of.*earlier"):
        collect(folder, saved(results, tmp_path / "r.csv"))
    assert collect(folder).received == 10


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.assign(run_id=range(len(table))), "renumbered"),
        (lambda table: table.assign(run_id=table["run_id"] + 0.5), "no whole `run_id`"),
        (lambda table: table.drop(columns="run_id"), "order of rows is not trusted"),
        (lambda table: table.drop(columns="y"), "no outputs"),
        (lambda table: table.assign(u1=1 - table["y"] / 3), "moved apart"),
        (lambda table: table.assign(cost="$1,200"), "not a plain number"),
        (lambda table: table.assign(host=["node7", *range(len(table) - 1)]), "name the outputs"),
    ],
)
def test_results_that_cannot_be_trusted(folder, results, tmp_path, spoil, message):
    with pytest.raises(ap.InputError, match=message):
        collect(folder, saved(spoil(results), tmp_path / "r.csv"))
    assert collect(folder).received == 0


def test_another_design_is_kept_apart(folder, tmp_path):
    other = design(UNIFORM, tmp_path / "other", **OPTIONS | {"rng": 1})
    with pytest.raises(ap.InputError, match="belong to another design"):
        collect(folder, simulate(other.runs))
    for change in ({"rng": 1}, {"threshold": 0.2}, {"groups": {"g": ["u1", "u2"]}}):
        with pytest.raises(ap.InputError, match="must not be mixed"):
            design(UNIFORM, folder, **OPTIONS | change)
    with pytest.raises(ap.InputError, match="no design in"):
        collect(tmp_path)


def test_options_are_compared_by_their_values(tmp_path):
    draws = UNIFORM.sample(300, rng=0)
    options = OPTIONS | {"groups": {"g": ("u1", "u2")}, "sampler": ap.Diffusion(steps=4)}
    first = design(draws, tmp_path, fewest_rounds=False, **options)
    assert design(draws, tmp_path, fewest_rounds=False, **options).missing == first.missing
    with pytest.raises(ap.InputError, match="must not be mixed"):
        design(draws, tmp_path, fewest_rounds=False, **options | {"sampler": ap.Diffusion(steps=5)})


def test_a_design_with_a_vector_as_a_group_can_be_asked_for_again(tmp_path):
    inputs = ap.Copula({name: uniform() for name in ("u[1]", "u[2]", "v")})
    first, second = (design(inputs, tmp_path, groups=["u"], **OPTIONS) for _ in range(2))
    assert first.missing == second.missing


def test_designing_again_keeps_the_results(folder, results):
    collect(folder, results[:100])
    assert len(design(UNIFORM, folder, **OPTIONS).missing) == len(results) - 100


@pytest.mark.parametrize("options", [{"sep": ";", "decimal": ","}, {"sep": "\t", "encoding": "utf-8-sig"}])
def test_other_dialects_with_the_inputs_repeated_and_more_columns(folder, results, tmp_path, options):
    table = pd.read_csv(folder / "runs.csv").round(4).assign(y=results["y"], host="node7")[:50]
    standing = collect(folder, saved(table, tmp_path / "r.csv", **options), outputs="y")
    assert standing.received == 50
    assert collect(folder, results[:60]).received == 60  # so they were read exactly, or they would conflict


@pytest.mark.parametrize("form", ["%.17g", "%.6e", "%.4f"])
def test_a_file_cut_anywhere_gives_no_wrong_number(folder, results, tmp_path, form):
    results = results[:20].assign(y=results["y"] * (1 if "f" in form else 1e-7))
    text = results.to_csv(index=False, float_format=form, lineterminator="\n")
    for cut in range(45):
        (tmp_path / "r.csv").write_text(text[: len(text) - cut])
        found = read_results(tmp_path / "r.csv", pd.read_csv(folder / "runs.csv").drop(columns="run_id"), None)
        assert len(found.ids) == 20 or cut > 1
        np.testing.assert_allclose(found.outputs["y"], results["y"][: len(found.ids)], rtol=4e-4)


def test_failed_runs_are_listed_and_a_success_replaces_them(folder, results):
    with pytest.raises(ap.FailedRunsError, match=r"no number on 5 of.*retry\.csv"):
        collect(folder, results.assign(y=results["y"].mask(results.index < 5)))
    retry = pd.read_csv(folder / "retry.csv")
    assert list(retry["run_id"]) == list(results["run_id"][:5])
    assert checked(folder, collect(folder, simulate(retry))).failed_runs == 0


def test_failed_runs_can_be_dropped_afterwards(folder, results):
    with pytest.raises(ap.FailedRunsError):
        collect(folder, results.assign(y=results["y"].mask(results.index < 5)))
    assert checked(folder, collect(folder, failures="drop")).failed_runs == 5


def test_doubling_the_budget_reuses_every_run(folder):
    asked = []

    def finish(standing):
        while standing.result is None:
            runs = standing.runs
            asked.extend(runs["run_id"])
            standing = collect(folder, runs[["run_id"]].assign(y=np.sin(40 * runs["u1"] * runs["u2"])))
        return standing.result

    small, large = finish(collect(folder)), finish(collect(folder, budget=1_200))
    assert small.runs <= 600 < large.runs == len(asked) == len(set(asked)) <= 1_200


def test_awkward_names_stay_text_and_categories_keep_their_labels(tmp_path):
    rng = np.random.default_rng(0)
    draws = pd.DataFrame({"=1+1": rng.random(400), "theta[1]": rng.random(400), "sex": rng.choice(["f", "m"], 400)})
    design(draws, tmp_path, budget=400, rng=0)
    runs = pd.read_csv(tmp_path / "runs.csv")
    assert list(runs) == ["run_id", "'=1+1", "theta[1]", "sex"]

    def as_r_would(runs):
        runs = runs.rename(columns={"theta[1]": "theta.1.", "=1+1": "'=1+1"})
        return saved(runs.assign(y=runs["sex"].eq("f") + runs["'=1+1"] / 9), tmp_path / "r.csv")

    assert checked(tmp_path, collect(tmp_path, as_r_would(runs)), as_r_would).influential() == ["sex"]


def test_a_users_own_runs_csv_is_not_overwritten(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(ap.InputError, match="not part of a design"):
        design(UNIFORM, tmp_path, **OPTIONS)
    assert (tmp_path / "runs.csv").read_text() == "mine"


def test_remarks_and_summaries_are_passed_over_and_a_spreadsheets_error_is_a_failed_run(tmp_path):
    (tmp_path / "y.csv").write_text("run_id,y,check,Notes\n1,0.5,,\n2,#DIV/0!,did not converge,\n3,0.7,,\nMean,0.6,,\n")
    results = read_results(tmp_path / "y.csv", pd.DataFrame({"a": [0.1]}), None)
    assert results.ids.tolist() == [1, 2, 3]
    assert_frame_equal(results.outputs, pd.DataFrame({"y": [0.5, np.nan, 0.7]}))
