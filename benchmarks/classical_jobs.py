"""The classical methods in each tool, run by that tool's own interpreter: python classical_jobs.py TOOL JOB...

A job is METHOD:INPUTS:RUNS:SEEDS. Each adapter returns estimates, and also computes intervals where its tool can.
The last line printed is JSON: for each job, the estimates by seed and the least time outside the model.
"""

import json
import sys
import time
import warnings

import numpy as np

RESAMPLES = 100


class GFunction:
    """Sobol's g-function, with its own clock. For `prcc` its factors are made monotone."""

    def __init__(self, size, monotone):
        self.offsets, self.monotone, self.seconds = np.array([0, 1, 4.5, 9, *[99] * (size - 4)]), monotone, 0.0

    def __call__(self, x):
        start, x = time.perf_counter(), np.asarray(x)
        values = np.concatenate([self._values(x[k : k + 1_024]) for k in range(0, len(x), 1_024)])
        self.seconds += time.perf_counter() - start
        return values

    def _values(self, x):
        return (((2 * x if self.monotone else np.abs(4 * x - 2)) + self.offsets) / (1 + self.offsets)).prod(axis=1)


def apportion():
    from scipy import stats

    import apportion as ap

    wanted = {"morris": ["mu_star"], "dgsm": ["dgsm"], "prcc": ["prcc"]}
    functions = {name: getattr(ap, name) for name in ("two_matrix", "efast", "pce", *wanted)}
    copula = ap.Copula

    def run(method, size, runs, model, seed):
        options = {"second_order": False} if method in ("two_matrix", "pce") else {}
        options |= {"base": runs // (size + 2)} if size == 100 else {"budget": runs}
        joint = copula(dict.fromkeys(map(str, range(size)), stats.uniform()))
        table = functions[method](joint, model, rng=seed, progress=False, **options).to_frame()
        return table.estimate[table.measure.isin(wanted.get(method, ["first", "total"]))]

    return run


def salib():
    from SALib.analyze import dgsm, fast, morris, sobol
    from SALib.sample import fast_sampler, finite_diff
    from SALib.sample import morris as morris_sampler
    from SALib.sample import sobol as sobol_sampler

    def run(method, size, runs, model, seed):
        problem = {"num_vars": size, "names": list(map(str, range(size))), "bounds": [[0, 1]] * size}
        options = {"num_resamples": RESAMPLES, "seed": seed}
        if method == "morris":
            x = morris_sampler.sample(problem, runs // (size + 1), seed=seed)
            return morris.analyze(problem, x, model(x), **options)["mu_star"]
        if method == "dgsm":
            x = finite_diff.sample(problem, runs // (size + 1), seed=seed, skip_values=1_024 * seed)
            return dgsm.analyze(problem, x, model(x), **options)["vi"]
        if method == "efast":
            found = fast.analyze(problem, model(fast_sampler.sample(problem, runs // size, seed=seed)), **options)
        else:
            x = sobol_sampler.sample(problem, runs // (size + 2), calc_second_order=False, seed=seed)
            found = sobol.analyze(problem, model(x), calc_second_order=False, **options)
        return [*found["S1"], *found["ST"]]

    return run


def openturns():
    import openturns as ot

    ot.Log.Show(ot.Log.NONE)
    ot.ResourceMap.SetAsString("SobolIndicesExperiment-SamplingMethod", "QMC")

    def chaos(joint, x, y):
        size = joint.getDimension()
        order = ot.HyperbolicAnisotropicEnumerateFunction(size, 0.5)
        basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * size, order)
        selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
        terms = ot.FixedStrategy(basis, order.getBasisSizeFromTotalDegree(12))
        fit = ot.FunctionalChaosAlgorithm(x, y, joint, terms, ot.LeastSquaresStrategy(selection))
        fit.run()
        found = ot.FunctionalChaosSobolIndices(fit.getResult())
        return [*map(found.getSobolIndex, range(size)), *map(found.getSobolTotalIndex, range(size))]

    def run(method, size, runs, model, seed):
        ot.RandomGenerator.SetSeed(seed)
        joint = ot.JointDistribution([ot.Uniform(0, 1)] * size)
        if method == "efast":
            found = ot.FAST(ot.PythonFunction(size, 1, func_sample=lambda x: model(x)[:, None]), joint, runs // size)
            return [*found.getFirstOrderIndices(), *found.getTotalOrderIndices()]
        if method == "two_matrix":
            base = runs // (size + 2)
            x = ot.SobolIndicesExperiment(joint, base).generate()
            found = ot.SaltelliSensitivityAlgorithm(x, ot.Sample(model(x)[:, None]), base)
            found.setBootstrapSize(RESAMPLES)
            found.getFirstOrderIndicesInterval(), found.getTotalOrderIndicesInterval()
            return [*found.getFirstOrderIndices(), *found.getTotalOrderIndices()]
        design = ot.LowDiscrepancyExperiment(ot.SobolSequence(), joint, runs)
        design.setRandomize(True)
        x = design.generate()
        y = ot.Sample(model(x)[:, None])
        return chaos(joint, x, y) if method == "pce" else ot.CorrelationAnalysis(x, y).computePRCC()

    return run


def jaxgsa():
    import jaxgsa as jg
    from scipy.stats import qmc

    def run(method, size, runs, model, seed):
        problem = jg.Problem.from_dict({f"x{j}": (0.0, 1.0) for j in range(size)})
        drawing, options = {"seed": seed, "verbose": False}, {"n_bootstrap": RESAMPLES, "key": seed, "verbose": False}
        if method == "morris":
            design = jg.morris.sample(problem, runs // (size + 1), **drawing)
            return jg.morris.analyze(design, model(design.samples), **options).mu_star
        if method == "pce":
            x = qmc.Sobol(size, seed=seed).random(runs)
            found = jg.pce.analyze(problem, x, model(x), order=4, **options | {"n_bootstrap": 0})
        elif method == "efast":
            design = jg.efast.sample(problem, runs // size, **drawing)
            found = jg.efast.analyze(design, model(design.samples), verbose=False)
        else:
            design = jg.sobol.sample(problem, base_n=runs // (size + 2), calc_second_order=False, **drawing)
            found = jg.sobol.analyze(design, model(design.samples), **options)
        return np.append(found.S1, found.ST)

    return run


def scipy():
    from scipy import stats

    def run(method, size, runs, model, seed):
        found = stats.sobol_indices(
            func=lambda x: model(x.T), n=runs // (size + 2), dists=[stats.uniform()] * size, rng=seed
        )
        found.bootstrap(n_resamples=RESAMPLES)
        return np.append(found.first_order, found.total_order)

    return run


def main(tool, jobs):
    warnings.simplefilter("ignore")
    run, report = globals()[tool.lower()](), {}
    for job in jobs:
        method, *numbers = job.split(":")
        (size, runs, seeds), estimates, times = map(int, numbers), [], []
        for seed in range(1, seeds + 1):
            model, start = GFunction(size, method == "prcc"), time.perf_counter()
            estimates.append(np.ravel(run(method, size, runs, model, seed)).tolist())
            times.append(time.perf_counter() - start - model.seconds)
        report[job] = {"estimates": estimates, "seconds": min(times)}
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
