"""The measures that a report can show, in the order in which it shows them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    """How a measure is presented. Only variance indices make an input influential."""

    label: str
    meaning: str
    is_variance_index: bool = True


# Inputs are ranked by the first of these that a result has.
MEASURES = {
    "shapley": Measure("Shapley", "the input's fair share of the variance"),
    "first_full": Measure("First, full", "the share that learning this input alone would remove"),
    "total_independent": Measure("Total, independent", "the share left if all other inputs were known"),
    "total_full": Measure("Total, full", "the input, what it drags along, and their interactions"),
    "first_independent": Measure("First, independent", "the part of the input that no other explains, acting alone"),
    "unexplained": Measure("Unexplained", "the share left if every input were known", is_variance_index=False),
}

# The one measure that belongs to an output, not to an input.
UNEXPLAINED = "unexplained"
