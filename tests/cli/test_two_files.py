"""Inputs in one file and outputs in another, and the question of weights."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table(folder):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["a", "b"]).assign(
        Simulation=range(400)
    )
    frame.assign(weight=70 + frame.a).to_csv(folder / "in.csv", index=False)
    return frame.assign(cost=frame.a + 0.1 * frame.b, life=frame.b)


def test_outputs_are_joined_by_their_counter(cli, folder, table):
    table[["Simulation", "cost", "life"]].sort_values("cost").to_csv(folder / "y.csv", index=False)
    command = "analyze in.csv --inputs a,b --outputs y.csv --outputs cost --method prcc --out out"
    assert "--no-weights" in cli(command).err
    assert cli(f"{command} --no-weights").status == 0
    indices = pd.read_csv(folder / "out/indices.csv")
    assert set(indices.output) == {"cost"}
    assert indices.estimate.iloc[0] > 0.95
