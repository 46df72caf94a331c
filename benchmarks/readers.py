"""Reading 10 of the 5,000 columns of a 1 GB CmdStan run, against pandas with `usecols`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Figure, fresh

COLUMNS, CHAINS, DRAWS = 5_000, 4, 5_500
WANTED = [f"theta.{position}" for position in range(500, COLUMNS + 1, 500)]
SAMPLER = "lp__,accept_stat__,stepsize__,treedepth__,n_leapfrog__,divergent__,energy__"

OURS = f"""
import sys, apportion
print(round(apportion.read_draws(sys.argv[1:], select={WANTED}).values.sum(), 6))
"""
PANDAS = f"""
import sys, pandas
chains = [pandas.read_csv(path, comment="#", usecols={WANTED}) for path in sys.argv[1:]]
print(round(pandas.concat(chains).to_numpy().sum(), 6))
"""


def write_chain(path: Path, rng: np.random.Generator) -> None:
    """Rows repeat, which neither reader gains from, so that writing takes seconds."""
    rows = [",".join(f"{value:g}" for value in row) for row in rng.normal(size=(50, COLUMNS))]
    with path.open("w") as file:
        file.write(f"# stan_version_major = 2\n# method = sample\n#   num_samples = {DRAWS}\n#   save_warmup = 0\n")
        file.write(",".join([SAMPLER, *(f"theta.{position + 1}" for position in range(COLUMNS))]) + "\n")
        file.writelines(f"-7.5,0.9,0.1,5,31,0,9.5,{rows[draw % len(rows)]}\n" for draw in range(DRAWS))


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"fit-{chain}.csv") for chain in range(CHAINS)]
        for chain, path in enumerate(paths):
            write_chain(path, np.random.default_rng(chain))
        yield Figure("size of the run, GB", sum(path.stat().st_size for path in paths) / 1e9, at_least=1)
        pairs = [[fresh(["-c", program, *paths]) for program in (OURS, PANDAS)] for _ in range(2)]
    ours, pandas = map(min, zip(*pairs, strict=True))
    if ours.printed != pandas.printed:
        raise RuntimeError(f"The readings differ: {ours.printed} and {pandas.printed}")
    yield Figure("read_draws with its SHA-256, seconds", ours.seconds)
    yield Figure("time over that of pandas", ours.seconds / pandas.seconds, at_most=2.5)
    yield Figure("peak memory, MB", ours.megabytes, at_most=500)
    yield Figure("peak memory of pandas, MB", pandas.megabytes)
