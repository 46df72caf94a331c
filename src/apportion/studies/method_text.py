"""The methods paragraph of a variance-based study."""

from apportion.joints import Fitted
from apportion.measures.double_loop import Permutations
from apportion.studies.estimation import Estimation


def method_text(estimation: Estimation) -> str:
    problem, ledger, choice = estimation.assessment.problem, estimation.ledger, estimation.choice
    found, estimator = estimation.indices, problem.settings.estimator
    names = ["Shapley effects (Owen 2014)"] * ("shapley" in found)
    names += ["Sobol' indices of dependent inputs (Mara, Tarantola and Annoni 2015)"] * (set(found) != {"shapley"})
    runs = f"{ledger.runs:,} model runs" if problem.has_model else "the outputs at the draws, with no model runs"
    sentences = [f"{' and '.join(names)} were estimated from {runs}."]
    if isinstance(problem.joint, Fitted):
        sentences.append(
            f"The inputs were {len(problem.joint.draws):,} draws, worth about {problem.source.effective:,.0f} "
            f"independent ones. Subsets of them were redrawn given the rest (after Wang 2026) from "
            f"{choice.description}, whose conditional distributions were checked on held-out draws for each output."
        )
    else:
        sentences.append(f"The inputs followed {choice.description}.")
    if choice.importance is not None:
        sentences.append("Importance weights from the log density corrected the conditional draws.")
    if estimator is not None:
        kind = (
            "random permutations (Song, Nelson and Staum 2016)"
            if isinstance(estimator, Permutations)
            else "all subsets"
        )
        sentences.append(f"Conditional variances were sampled with true runs over {kind}.")
    else:
        sentences.append(
            "Conditional variances were computed on a regression surrogate and corrected with outputs that it had not "
            "seen, so that its error widens the intervals."
        )
    if problem.wants_delta:
        sentences.append("Delta (Borgonovo 2007) was estimated from the true outputs by cross-fitted histograms.")
    units = "stretches of the draws" if problem.learned else "independent replicates"
    sentences.append(
        f"The 95% intervals come from the spread between {problem.source.clusters.max() + 1} {units}"
        + (", widened by the measured bias of the learned distribution." if problem.learned else ".")
    )
    return " ".join(sentences)
