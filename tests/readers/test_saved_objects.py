"""Compressed and re-encoded tables, R's and MATLAB's files, and weighted chains."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from apportion import InputError, read_draws

BY_R = Path(__file__).parent / "saved_by_r"
VALUES = np.column_stack([np.arange(1, 7) + 0.5, np.arange(1, 7) ** 2])
FRAME = pd.DataFrame(VALUES, columns=["Dose (µg)", "Cost (€)"])


@pytest.mark.parametrize(
    ("suffix", "encoding"),
    [("csv.bz2", "utf-8"), ("csv.xz", "utf-8-sig"), ("zip", "cp1252"), ("csv.gz", "utf-16"), ("csv", "utf-16")],
)
def test_any_packing_and_encoding_of_excel_reads_alike(tmp_path, suffix, encoding):
    FRAME.to_csv(path := tmp_path / f"draws.{suffix}", index=False, encoding=encoding)
    assert read_draws(path).to_frame().equals(FRAME)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip"])
def test_a_compressed_table_that_is_cut_short_is_refused(tmp_path, suffix):
    pd.DataFrame(np.random.default_rng(0).normal(size=(9_000, 3))).to_csv(path := tmp_path / f"draws.csv.{suffix}")
    path.write_bytes(path.read_bytes()[:-999])
    with pytest.raises(InputError, match="cut short"):
        read_draws(path)


@pytest.mark.parametrize(
    "name", ["matrix", "extract", "mcmc_list", "draws_df", "draws_array", "draws_matrix", "draws_list"]
)
def test_objects_of_r(name):
    draws = read_draws(BY_R / f"{name}.rds")
    assert (draws.names, draws.values.tolist()) == (("a", "b[1]"), VALUES.tolist())
    assert draws.chains[-1] == (name not in ("matrix", "extract"))


def test_workspaces_of_r():
    assert read_draws(BY_R / "one.RData").categories == {"arm": ["low", "high"], "on": [True, False]}
    assert read_draws(BY_R / "two.RData", part="values").values.tolist() == VALUES.tolist()
    with pytest.raises(InputError, match="Name one of `draws` and `values`"):
        read_draws(BY_R / "two.RData")
    with pytest.raises(InputError, match="as_draws_df"):
        read_draws(BY_R / "fit.rds")


@pytest.mark.parametrize(
    ("variables", "names"),
    [
        ({"chain": VALUES, "n": 6, "title": "run"}, ("x1", "x2")),
        ({"chain": VALUES.T, "names": np.array(["k", "V"], object)}, ("k", "V")),
        ({"k": VALUES[:, 0], "V": VALUES[:, 1:]}, ("k", "V")),
        ({"fit": {"k": VALUES[:, 0], "V": VALUES[:, 1]}}, ("k", "V")),
    ],
)
def test_variables_of_matlab(tmp_path, variables, names):
    savemat(tmp_path / "fit.mat", variables)
    draws = read_draws(tmp_path / "fit.mat")
    assert (draws.names, draws.values.tolist()) == (names, VALUES.tolist())


def test_version_7_3_of_matlab_is_stored_transposed(tmp_path):
    with h5py.File(path := tmp_path / "fit.mat", "w", userblock_size=512) as file:
        file.create_dataset("chain", data=VALUES.T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert read_draws(path).values.tolist() == VALUES.tolist()


CHAIN = "3  7.5\t0.1 2.0 9\n1  7.1\t0.3 2.5 8\n"
NAMES = "omega_b \\omega{}_{b}\nH0*  H_0\nchi2_CMB* \\chi^2\n"


@pytest.mark.parametrize(
    ("chain", "names"), [("r_1.txt", "r"), ("r.2.txt", "r"), ("r.txt", "r"), ("2024-05-01_90__1.txt", "2024-04-30_10_")]
)
def test_a_headerless_chain_takes_its_names_from_beside_it(write, chain, names):
    draws = read_draws(write({chain: CHAIN, f"{names}.paramnames": NAMES}))
    assert draws.to_frame().to_dict("list") == {"omega_b": [0.1, 0.3], "H0": [2.0, 2.5]}
    assert draws.weights.tolist() == [3, 1]


def test_montepython_is_read_from_its_last_update(write):
    text = f"2 9.9 0.7 1.0 9\n# After 1 accepted steps: update proposal with max(R-1) = 2.1\n{CHAIN}"
    assert read_draws(write({"r__1.txt": text, "r_.paramnames": NAMES})).weights.tolist() == [3, 1]


def test_a_weighted_chain_without_its_names_is_refused(write):
    with pytest.raises(InputError, match="names 1 parameter, but"):
        read_draws(write({"r_1.txt": CHAIN, "r.paramnames": "a\n"}))
    with pytest.raises(InputError, match="looks like the weights"):
        read_draws(write({"s_1.txt": (CHAIN + "1 7.2 0.2 2.1 7\n") * 30}))


@pytest.mark.parametrize("header", ["real_name", ""])
def test_the_base_of_an_ensemble_is_one_of_its_draws(read, header):
    assert read(f"{header},k\n0,0.5\n1,0.7\nbase,0.6\n").values.tolist() == [[0.5], [0.7], [0.6]]


def test_logs_of_mrbayes_and_beast(read):
    rows = "".join(f"{500 * step}\t-9.5\t-1.5\t{step**2}.5\t\n" for step in range(12))
    for start in ("[ID: 9409050143]\nGen\tLnL\tLnPr\tTL\n", "# BEAST v1.10\nstate\tjoint\tprior\tTL\t\n"):
        assert read(start + rows).to_frame().to_dict("list") == {"TL": [step**2 + 0.5 for step in range(12)]}
