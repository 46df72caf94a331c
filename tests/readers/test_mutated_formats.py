"""Whatever happens to a valid file, each parser gives an InputError or a usable reading, and invents no number."""

import re
from contextlib import suppress

import numpy as np
import pytest
import reader_samples as samples
from hypothesis import given, settings
from hypothesis import strategies as st

from apportion import Draws, InputError
from apportion.cli.inspection import describe
from apportion.readers import read_inputs

QUICK = settings(derandomize=True, max_examples=40, deadline=None, database=None)
_MATRIX = "FisherInformation/covarianceEstimatesSA.txt"
RUNS = {
    "stan": {"fit.csv": samples.STAN},
    "coda": {"CODAindex.txt": samples.CODA_INDEX, "CODAchain1.txt": samples.CODA_CHAIN},
    "mcsim": {"chain.out": samples.MCSIM},
    "bootstrap": {"raw_results.csv": samples.BOOTSTRAP},
    "sir": {"raw_results.csv": samples.SIR},
    "long": {"long.csv": samples.LONG},
    "bayes": {"run.ext": samples.BAYES},
    **{kind: {"run.ext": samples.ext(), f"run.{kind}": samples.matrix(kind)} for kind in ("cov", "cor", "coi")},
    "monolix": {"populationParameters.txt": samples.MONOLIX, _MATRIX: samples.monolix_matrix(True)},
    "salib": {"problem.txt": samples.SALIB},
    "petab": {"parameters.tsv": samples.PETAB},
}
JUNK = ["", "NA", "nan", "inf", "-1", "0", "1e300", "1e-300", "oops", '"', "#", "\n", ",", "\t", " ", "(", "9" * 30]


@pytest.fixture(scope="module")
def read_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")

    def read(kind, changed):
        for name, text in (RUNS[kind] | changed).items():
            (folder / kind / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / kind / name).write_bytes(text.encode())
        return read_inputs(folder / kind / next(iter(RUNS[kind])))

    return read


@st.composite
def damaged(draw, text):
    pieces = text.splitlines(keepends=True) if draw(st.booleans()) else re.split(r"([\s,]+)", text)
    for _ in range(draw(st.integers(1, 2))):
        place = draw(st.integers(0, len(pieces) - 1))
        pieces[place] = draw(st.sampled_from([*JUNK, pieces[place] * 2]) | st.sampled_from(pieces))
    return "".join(pieces)


@pytest.mark.parametrize("kind", RUNS)
@QUICK
@given(st.data())
def test_damage_gives_an_input_error_or_usable_inputs(read_run, kind, data):
    name = data.draw(st.sampled_from(list(RUNS[kind])))
    with suppress(InputError):
        inputs = read_run(kind, {name: data.draw(damaged(RUNS[kind][name]))})
        assert describe(inputs)
        assert np.isfinite(inputs.values if isinstance(inputs, Draws) else inputs.sample(5, rng=0)).all(axis=None)


@pytest.mark.parametrize("kind", RUNS)
def test_line_ends_marks_and_empty_lines_change_nothing(read_run, kind):
    changed = {name: "\ufeff" + text.replace("\n", "\r\n\r\n") for name, text in RUNS[kind].items()}
    assert numbers(read_run(kind, changed)) == numbers(read_run(kind, {}))


def numbers(inputs):
    return (inputs.to_frame() if isinstance(inputs, Draws) else inputs.sample(3, rng=0)).to_dict("records")


@pytest.mark.parametrize("kind", ["coda", "mcsim", "bootstrap", "bayes", "cov", "monolix"])
def test_a_programs_file_cut_inside_its_last_rows_gives_no_other_numbers(read_run, kind):
    whole = numbers(read_run(kind, {}))
    for name, text in RUNS[kind].items():
        for cut in range(1, min(len(text.splitlines()[-1]) + 2, 30)):
            with suppress(InputError):
                found = numbers(read_run(kind, {name: text[:-cut]}))
                assert all(any(row.items() <= own.items() for own in whole) for row in found), text[:-cut]
