"""`ap.calibrate` beside BlackJAX's samplers that need no gradient, on the two calibrated examples.

Each figure is effective draws for a model run or for a second of CPU time, from the priors, with everything charged.
BlackJAX's tempered SMC is measured alone, where its effective size is a parameter's variance over the squared error of
its mean. Its chains start from the SMC's particles, and take their proposals from those particles' mean and covariance.
"""

import sys
import time
from collections.abc import Iterator
from importlib import import_module

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from harness import Figure

from apportion.methods.calibration.result import as_chains

CHAINS, STEPS = 128, 4_000
PARTICLES, MOVES, REPEATS = 1_024, 10, 2


class Target:
    """The calibration's likelihood on the scale of scores, called from compiled code, with a count of the runs."""

    def __init__(self, fit, run) -> None:
        self.posterior, self.run, self.runs = fit.posterior, run, 0
        self.draws = np.column_stack([m.forward(fit.samples[name].to_numpy()) for name, m in self.marginals.items()])

    @property
    def marginals(self):
        return self.posterior.prior.marginals

    def _values(self, scores):
        rows = np.asarray(scores, float).reshape(-1, scores.shape[-1])
        self.runs += len(rows)
        values = self.posterior.log_likelihood(self.run, self.posterior.prior.sampler.generate(rows))
        return np.maximum(np.nan_to_num(values, nan=-np.inf), -1e12).reshape(scores.shape[:-1]).astype(np.float32)

    def log_likelihood(self, scores):
        return jax.pure_callback(self._values, jax.ShapeDtypeStruct((), np.float32), scores, vmap_method="expand_dims")

    def log_prior(self, scores):
        return -(scores**2).sum() / 2

    def log_density(self, scores):
        return self.log_likelihood(scores) + self.log_prior(scores)


def step_root(draws):
    """The optimal scale of a random walk (Roberts, Gelman and Gilks 1997)."""
    return jnp.linalg.cholesky(jnp.cov(draws.T)) * 2.38 / draws.shape[1] ** 0.5


def chains(particles, sampler) -> float:
    def chain(key, start):
        def step(state, key):
            state, _ = sampler.step(key, state)
            return state, state.position

        return jax.lax.scan(step, sampler.init(start), jax.random.split(key, STEPS))[1]

    starts = particles[:: len(particles) // CHAINS][:CHAINS]
    draws = np.asarray(jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), CHAINS), starts), float)
    table = pd.DataFrame(draws.reshape(CHAINS * STEPS, -1)).add_prefix("x")
    return as_chains(table, CHAINS).diagnostics.table["ess"].min()


def random_walk(target: Target, particles) -> float:
    return chains(particles, blackjax.normal_random_walk(target.log_density, step_root(particles)))


def independence(target: Target, particles) -> float:
    mean, cov = particles.mean(axis=0), np.cov(particles.T)
    sampler = blackjax.irmh(
        target.log_density,
        lambda key: jax.random.multivariate_normal(key, mean, cov),
        lambda _, offered: jax.scipy.stats.multivariate_normal.logpdf(offered.position, mean, cov),
    )
    return chains(particles, sampler)


def tempered_smc(target: Target) -> tuple[float, np.ndarray]:
    """The effective size of `REPEATS` populations, and their particles, resampled."""
    walk = blackjax.additive_step_random_walk.build_kernel()

    def move(key, state, log_density, root):
        return walk(key, state, log_density, blackjax.mcmc.random_walk.normal(root))

    def sampler(particles):
        kernel = move, blackjax.rmh.init, {"root": step_root(particles)[None]}
        return blackjax.adaptive_tempered_smc(
            target.log_prior,
            target.log_likelihood,
            *kernel,
            blackjax.smc.resampling.systematic,
            0.5,
            num_mcmc_steps=MOVES,
        )

    step, found = jax.jit(lambda key, state: sampler(state.particles).step(key, state)[0]), []
    for key in jax.random.split(jax.random.key(0), REPEATS):
        particles = jax.random.normal(key, (PARTICLES, target.draws.shape[1]))
        state = sampler(particles).init(particles)
        for stage in range(200):
            if (state := step(jax.random.fold_in(key, stage), state)).tempering_param >= 1:
                break
        found.append(np.asarray(state.particles[blackjax.smc.resampling.systematic(key, state.weights, PARTICLES)]))
    errors = np.mean(found, axis=1) - target.draws.mean(axis=0)
    return REPEATS / np.mean(errors**2 / target.draws.var(axis=0)), np.vstack(found)


def figures(*examples: str) -> Iterator[Figure]:
    for example in examples or ("wuhan_sir", "car_t"):
        calibrate, start = import_module(f"apportion.examples.{example}.calibrate").calibrate, time.process_time()
        fit = calibrate()
        spent, size = time.process_time() - start, fit.to_frame()["ess"].min()
        yield Figure(f"{example}: model runs", fit.runs)
        yield Figure(f"{example}: effective draws in 1,000 runs", 1_000 * size / fit.runs)
        yield Figure(f"{example}: effective draws a second", size / spent)
        with fit.posterior.model.running(progress=False) as run:
            target, start = Target(fit, run), time.process_time()
            theirs, particles = tempered_smc(target)
            runs, seconds = target.runs, time.process_time() - start
            peers = {"tempered SMC": (theirs, runs, seconds)}
            for name, peer in (("SMC and random walk", random_walk), ("SMC and independence sampler", independence)):
                target.runs, start = runs, time.process_time() - seconds
                peers[name] = peer(target, particles), target.runs, time.process_time() - start
        for name, (theirs, runs, seconds) in peers.items():
            yield Figure(f"{example}: ours over {name}, a run", size / fit.runs / (theirs / runs), at_least=2)
            yield Figure(f"{example}: ours over {name}, a second", size / spent / (theirs / seconds), at_least=2)


if __name__ == "__main__":
    for figure in figures(*sys.argv[1:]):
        print(figure, flush=True)
