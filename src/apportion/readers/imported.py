"""Distributions that were read from files."""

from collections.abc import Mapping, Sequence
from typing import Any, final

import pandas as pd

from apportion.joints.stated.copula import Copula


class Imported:
    """What a distribution knows about the files that it came from.

    Attributes:
        notes: Sentences that say what was read, and what was assumed.
        files: The SHA-256 of each file, by its name.
        table: A row for each input, with its distribution in words and what the file gives for it.
    """

    table: pd.DataFrame


@final
class ImportedCopula(Imported, Copula):
    """Marginals from a file, with the latent correlations `corr` or independent.

    Attributes:
        groups: The file's groups of inputs, as a study's `groups=` takes them, or None if it has none.
    """

    def __init__(
        self,
        marginals: Mapping[str, Any],
        description: str,
        notes: Sequence[str],
        files: Mapping[str, str],
        corr: pd.DataFrame | None = None,
        groups: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        # Printing to a few digits can leave a valid matrix just outside the valid ones.
        super().__init__(marginals, corr, scale="latent", repair=True)
        self._description, self.notes, self.files, self.groups = description, tuple(notes), files, groups
        self.table = pd.DataFrame(
            {"distribution": [marginal.description for marginal in self.marginals.values()]},
            pd.Index(self.names, name="input"),
        )
        if groups:
            self.table["group"] = pd.Series({name: group for group, names in groups.items() for name in names})

    @property
    def description(self) -> str:
        return self._description
