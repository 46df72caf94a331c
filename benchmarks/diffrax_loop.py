"""CPU time of `ap.ode` beside Diffrax's own loop, vectorised and compiled, at equal accuracy on the four examples.

Both give only each output's quantity at the end of the span, which spares Diffrax the peaks and events. It gets the
quickest of its methods, batch sizes and tolerances that is as accurate as `ap.ode`. The truth is Diffrax's, at 1e-11.
"""

import sys
import time
from collections.abc import Iterator
from functools import partial
from itertools import product

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from harness import HERE, Figure, seconds
from ode import error

import apportion as ap

sys.path.append(str(HERE.parent / "tests"))
from scipy_loops import case

EXPLICIT, IMPLICIT = [diffrax.Tsit5], [diffrax.Kvaerno5, diffrax.Kvaerno3]
# The methods, and the end of the span: before the epidemic has died out, or the mouse has wasted.
EXAMPLES = {"wuhan_sir": (EXPLICIT, 60), "car_t": (EXPLICIT, 22), "deb_tgi": (EXPLICIT, 20), "pbpk": (IMPLICIT, 48)}
BATCHES, ROWS = (32, 256), 1_024
cpu_seconds = partial(seconds, clock=time.process_time)


def diffrax_solver(system, method):
    """One `diffeqsolve` for each stretch between the starts and ends of doses."""
    doses = [(dose, time, list(system.initial).index(dose.state)) for dose in system.doses for time in dose.at]
    stops = np.unique([*system.span, *(time + after for dose, time, _ in doses for after in (0, dose.duration))])

    def solve(p, rtol, atol):
        def stretch(y, span):
            inflow = jnp.zeros_like(y)
            for dose, at, state in doses:
                amount = system.value(dose.amount, p) * (span[0] == at)
                y = y if dose.duration else y.at[state].add(amount)
                inflow = inflow.at[state].add(amount / dose.duration) if dose.duration else inflow
            term = diffrax.ODETerm(lambda t, y, _: jnp.stack(system.rates(t, list(y), p)) + inflow)
            control = diffrax.PIDController(rtol=rtol, atol=atol)
            solution = diffrax.diffeqsolve(term, method(), *span, None, y, stepsize_controller=control, **options)
            return solution.ys[0], None

        options = {"max_steps": 20_000, "throw": False, "adjoint": diffrax.ForwardMode()}
        start = jnp.array([system.value(value, p) for value in system.initial.values()], float)
        y = jax.lax.scan(stretch, start, np.column_stack([stops[:-1], stops[1:]]))[0]
        return jnp.stack([system.quantity(own.quantity, stops[-1], list(y), p) for own in system.outputs.values()])

    return jax.jit(jax.vmap(solve, (0, None, None)))


def in_batches(solver, values, size: int, rtol: float, atol: float):
    return np.vstack([solver(values[start : start + size], rtol, atol) for start in range(0, len(values), size)])


def quickest(solver, values, truth, allowed: float) -> tuple[float, float]:
    """Seconds a solve, and seconds to compile."""
    compiling = [cpu_seconds(partial(in_batches, solver, values[:size], size, 1e-2, 1e-2)) for size in BATCHES]
    tolerances = []
    for share in (1, 1e-3, 1e-6):
        for rtol in 10 ** -np.arange(2, 11, 0.5):
            found = in_batches(solver, values[: len(truth)], len(truth), float(rtol), float(share * rtol))
            if error(found, truth) <= allowed:
                tolerances.append((float(rtol), float(share * rtol)))
                break
    jobs = (partial(in_batches, solver, values, size, *pair) for size, pair in product(BATCHES, tolerances))
    return min((cpu_seconds(job, 2) for job in jobs), default=np.inf) / len(values), min(compiling)


def figures(*examples: str) -> Iterator[Figure]:
    for example in examples or EXAMPLES:
        (methods, end), (model, rows) = EXAMPLES[example], case(example, 8_192)
        finals = {name: ap.ode.final(output.quantity) for name, output in model.system.outputs.items()}
        model, few = model.replace(outputs=finals, span=(0, end)), rows[: BATCHES[0]]
        own_compiling = cpu_seconds(partial(model, few))
        own = cpu_seconds(partial(model, rows), 3) / len(rows)
        with jax.enable_x64(True):
            values = rows[list(model.system.parameters)].to_numpy(float)[:ROWS]
            truth = np.asarray(diffrax_solver(model.system, methods[0])(values[: len(few)], 1e-11, 1e-17))
            allowed = error(model(few).to_numpy(), truth)
            theirs, compiling = min(quickest(diffrax_solver(model.system, m), values, truth, allowed) for m in methods)
        yield Figure(f"{example}: relative error", allowed)
        yield Figure(f"{example}: microseconds a solve", 1e6 * own)
        yield Figure(f"{example}: Diffrax's time over ours", theirs / own, at_least=2)
        yield Figure(f"{example}: seconds to compile", own_compiling)
        yield Figure(f"{example}: Diffrax's seconds to compile", compiling)
        whole = (compiling + 1e6 * theirs) / (own_compiling + 1e6 * own)
        yield Figure(f"{example}: Diffrax's time over ours for a million solves, with compiling", whole)


if __name__ == "__main__":
    for figure in figures(*sys.argv[1:]):
        print(figure, flush=True)
