"""Nothing in an output folder is lost, and nothing in it passes for a result that it is not."""

import pytest

import apportion as ap

ANALYZE = "analyze draws.csv --model model.py:f --method prcc --budget 200 --out"
NAMES = ["result.json", "report.html", "indices.csv", "indices.png"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name in NAMES}


@pytest.mark.parametrize("name", NAMES)
def test_a_users_own_file_is_not_replaced_and_no_run_is_wasted(cli, folder, name):
    (folder / name).write_text('{"mine": true}')
    finished = cli(f"{ANALYZE} .")
    assert finished.status == 2
    assert f"{name} exists, and apportion did not write it" in finished.err
    assert not (folder / "runs").exists()
    with pytest.raises(ap.InputError, match="did not write it"):
        ap.prcc(ap.read_draws("draws.csv"), lambda x: x.a, budget=200, rng=0).save(".")
    assert contents(folder) == {name: b'{"mine": true}'}


def test_a_users_report_beside_an_earlier_result_is_not_replaced(cli, folder):
    assert cli(f"{ANALYZE} out").status == 0
    (folder / "out/report.html").write_text("<body>mine</body>")
    before = contents(folder / "out")
    assert cli(f"{ANALYZE} out").status == 2
    assert contents(folder / "out") == before


def test_a_failed_rerun_keeps_the_earlier_result_but_not_as_the_current_one(cli, folder):
    assert cli(f"{ANALYZE} out").status == 0
    before = contents(folder / "out")
    (folder / "broken.py").write_text("def f(x):\n    return x['a'].where(x['b'] < 1)\n")
    first, second = (cli(f"{ANALYZE} out".replace("model.py", name)) for name in ("broken.py", "absent.py"))
    assert (first.status, second.status) == (2, 2)
    assert "the earlier result is now in" in first.err
    assert (contents(folder / "out"), contents(folder / "out/out-of-date")) == ({}, before)
    assert cli(f"{ANALYZE} out").status == 0
    assert contents(folder / "out").keys() == before.keys()
    assert not (folder / "out/out-of-date").exists()


def test_a_stochastic_model_goes_on_from_its_runs_on_the_users_word(cli, folder):
    (folder / "model.py").write_text("import numpy as np\ndef f(x):\n    return np.random.default_rng().normal(x.a)\n")
    assert cli(f"{ANALYZE} out").status == 0
    first, asked = ap.load("out"), cli(f"{ANALYZE} out")
    assert asked.status == 2
    assert "--unchanged" in asked.err
    assert cli(f"{ANALYZE} out --unchanged").status == 0
    assert ap.load("out") == first
