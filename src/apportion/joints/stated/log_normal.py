"""A stated multivariate lognormal distribution."""

from collections.abc import Mapping
from typing import Any, final

from apportion.errors import InputError
from apportion.joints.stated.copula import Copula
from apportion.joints.stated.families import lognormal
from apportion.names import list_names

ByInput = Mapping[str, float]


@final
class LogNormal(Copula):
    """Positive inputs with jointly normal logarithms: `LogNormal(mean={"cl": 5, "v": 40}, cv=0.3, corr=0.5)`.

    With means M, CVs c and correlations r, the logarithms have covariance S_ij = ln(1 + r_ij c_i c_j) and means
    ln M_i - S_ii / 2. Each r_ij must lie within the range that its two CVs allow, which `attainable` gives.

    Args:
        mean: each input's arithmetic mean.
        cv: each input's standard deviation over its mean, or one number for all. A CV of 0 fixes the input.
        corr: as for `Copula`.
        median: each input's geometric mean, in place of `mean`.
        scale: "pearson" for correlations of the inputs themselves, "latent" for those of their logarithms, or
            "spearman" or "kendall".
        repair: as for `Copula`.
    """

    def __init__(
        self,
        *,
        cv: ByInput | float,
        mean: ByInput | None = None,
        median: ByInput | None = None,
        corr: Any = None,
        scale: str = "pearson",
        repair: bool = False,
    ) -> None:
        kind, centres = ("median", median) if mean is None else ("mean", mean)
        if (mean is None) == (median is None) or centres is None or not hasattr(centres, "items"):
            raise InputError('Give either `mean` or `median`, by input: a mapping such as {"cl": 5, "v": 40}.')
        names = [name for name, _ in centres.items()]
        spreads = dict(cv.items()) if hasattr(cv, "items") else dict.fromkeys(names, cv)
        if lone := [str(name) for name in dict.fromkeys([*names, *spreads]) if (name in names) != (name in spreads)]:
            raise InputError(f"Only one of `{kind}` and `cv` names {list_names(lone)}. Name the same inputs in both.")
        marginals = {}
        for name, centre in centres.items():
            try:
                marginals[name] = lognormal(**{kind: centre, "cv": spreads[name]})
            except InputError as error:
                raise InputError(f"`{name}`: {error}") from error
        super().__init__(marginals, corr, scale=scale, repair=repair)

    @property
    def description(self) -> str:
        return f"the stated lognormal distribution{self._repair_note if self.dependent else ', independent'}"

    def independent(self) -> "LogNormal":
        return LogNormal.restored(self.marginals, None, self.scale, None)
