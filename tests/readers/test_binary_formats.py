import hashlib
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from apportion import InputError, read_draws

CUBE = np.random.default_rng(0).normal(size=(2, 12, 3))  # chain, draw, input
FLAT = CUBE.reshape(24, 3)
ODD_NAMES = ["<script>x</script>", "$x_", "=1+1"]
FRAME = pd.DataFrame(FLAT, columns=ODD_NAMES).assign(chain=np.repeat([1, 2], 12))


def netcdf(path):
    posterior = xr.Dataset(
        {"mu": (("draw", "chain"), CUBE[..., 0].T), "theta": (("chain", "site", "draw"), CUBE[..., 1:].swapaxes(1, 2))},
        {"site": ["north", "south"]},
    )
    stats = xr.Dataset({"diverging": (("chain", "draw"), np.arange(24).reshape(2, 12) < 5)})
    groups = {"prior": posterior + 100, "posterior": posterior, "sample_stats": stats}
    xr.DataTree.from_dict(groups).to_netcdf(path, engine="h5netcdf")


def emcee(path):
    with h5py.File(path, "w") as file:
        run = file.create_group("mcmc")
        run.attrs.update(nwalkers=2, ndim=3, iteration=12)
        run["chain"] = np.concatenate([CUBE.swapaxes(0, 1), np.zeros((8, 2, 3))])


def workbook(path, sheets=("draws",)):
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        pd.DataFrame({"About": ["Saved by hand"]}).to_excel(book, sheet_name="notes", index=False)
        for sheet in sheets:
            FRAME.rename(columns={"=1+1": "c"}).to_excel(book, sheet_name=sheet, index=False, startrow=2, startcol=1)


def npy(path):
    with path.open("wb") as file:
        np.save(file, CUBE)


def npz(path):
    with path.open("wb") as file:
        np.savez(file, mu=CUBE[..., 0], theta=CUBE[..., 1:])


WRITERS = {
    "netcdf": (netcdf, ("mu", "theta[north]", "theta[south]")),
    "emcee": (emcee, ("x1", "x2", "x3")),
    "parquet": (FRAME.to_parquet, tuple(ODD_NAMES)),
    "workbook": (workbook, (*ODD_NAMES[:2], "c")),
    "npy": (npy, ("x1", "x2", "x3")),
    "npz": (npz, ("mu", "theta[0]", "theta[1]")),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "draws.dat"  # The name says nothing of the format.


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_gives_the_same_chains(path, kind):
    write, names = WRITERS[kind]
    write(path)
    draws = read_draws(path)
    assert (draws.names, draws.chains.tolist()) == (names, [0] * 12 + [1] * 12)
    assert draws.values == pytest.approx(FLAT, rel=1e-14)
    assert draws.files == {str(path): hashlib.sha256(path.read_bytes()).hexdigest()}
    assert read_draws(path, select=names[1], burn_in=10).values.ravel() == pytest.approx(CUBE[:, 10:, 1].ravel())


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_cut_short_is_refused_by_name(path, kind):
    WRITERS[kind][0](path)
    whole = path.read_bytes()
    for length in (9, len(whole) // 3, len(whole) - 30):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"draws\.dat"):
            read_draws(path)


def test_netcdf_groups_and_divergences(path):
    netcdf(path)
    assert any("5 of 24 transitions diverged" in note for note in read_draws(path).notes)
    assert read_draws(path, part="prior").values == pytest.approx(FLAT + 100)
    with pytest.raises(InputError, match="no `warmup` group"):
        read_draws(path, part="warmup")


def test_emcees_walkers_are_an_ensemble(path):
    emcee(path)
    assert read_draws(path).ensemble


def test_a_choice_of_sheets_is_the_users(path):
    workbook(path, ["first", "second"])
    with pytest.raises(InputError, match=r"more than one sheet.*`first` and `second`"):
        read_draws(path)
    assert len(read_draws(path, part="second")) == 24


def test_pickled_arrays_are_never_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{"a": 1}], dtype=object))
    with pytest.raises(InputError, match="objects"):
        read_draws(tmp_path / "objects.npy")


@pytest.mark.parametrize(
    ("kind", "module", "extra"),
    [("parquet", "pyarrow.parquet", "parquet"), ("workbook", "python_calamine", "excel")],
)
def test_a_missing_extra_names_its_command(path, monkeypatch, kind, module, extra):
    WRITERS[kind][0](path)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install 'apportion\[{extra}\]'"):
        read_draws(path)
