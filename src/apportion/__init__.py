"""Global sensitivity analysis for inputs that depend on each other."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from apportion.draws import Draws
    from apportion.errors import FailedRunsError, InputError, ModelError
    from apportion.joints import Gaussian, Joint, fit
    from apportion.measures.classic import AllSubsets, Permutations
    from apportion.models import Model
    from apportion.readers import read_draws
    from apportion.studies.functions import analyze, shapley, sobol
    from apportion.studies.result import Result, load
    from apportion.studies.study import Study

__all__ = [
    "AllSubsets",
    "Draws",
    "FailedRunsError",
    "Gaussian",
    "InputError",
    "Joint",
    "Model",
    "ModelError",
    "Permutations",
    "Result",
    "Study",
    "analyze",
    "fit",
    "load",
    "read_draws",
    "shapley",
    "sobol",
]

# Names load on first use, so that `apportion --help` imports no scientific library.
_HOMES = {
    "draws": ["Draws"],
    "errors": ["FailedRunsError", "InputError", "ModelError"],
    "joints": ["Gaussian", "Joint", "fit"],
    "measures.classic": ["AllSubsets", "Permutations"],
    "models": ["Model"],
    "readers": ["read_draws"],
    "studies.functions": ["analyze", "shapley", "sobol"],
    "studies.result": ["Result", "load"],
    "studies.study": ["Study"],
    "joints.stated": [
        *("LogNormal", "Copula", "Vine", "Blocks", "Driven", "Categorical", "Empirical"),
        *("pert", "lognormal", "loguniform", "truncated", "nearest_correlation", "complete_correlation"),
    ],
    "studies.dependence": ["linearised", "compare"],
    "studies.moment_independent": ["delta", "two_stage_delta", "pawn", "optimal_transport"],
    "studies.nested": ["nested", "population_model"],
    "studies.classical": ["efast", "pce", "prcc", "dgsm", "morris", "two_matrix"],
    "models.ode": ["ode"],
    "studies.calibration": ["calibrate"],
    "readers.estimates": ["read_estimates"],
    "readers.salib": ["read_salib"],
    "models.sbml": ["sbml"],
    "models.command": ["command"],
    "joints.learned.neural": ["Autoregressive", "Diffusion"],
    "joints.storage": ["load_joint"],
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
