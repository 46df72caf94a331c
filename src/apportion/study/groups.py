"""The things that variance is shared between: single inputs, or groups of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from apportion.arrays import Ints
from apportion.draws import match_names
from apportion.errors import InputError

Groups = Mapping[str, str | Sequence[str]] | Sequence[str]


def as_groups(groups: Groups | None) -> Mapping[str, str | Sequence[str]] | None:
    """A name alone stands for the vector of that name."""
    names = [groups] if isinstance(groups, str) else groups
    if isinstance(names, Sequence) and all(isinstance(name, str) for name in names):
        return {name: name for name in names}
    if names is not None and not isinstance(names, Mapping):
        raise InputError('`groups` maps each group\'s name to its inputs, such as {"rates": ["k1", "k2"]}.')
    return names


@dataclass(frozen=True, eq=False)
class Players:
    """`owners[j]` is the player that input j belongs to."""

    names: tuple[str, ...]
    owners: Ints

    @classmethod
    def of(cls, inputs: Sequence[str], groups: Groups | None) -> "Players":
        """An input that is in no group plays alone."""
        group_of: dict[str, str] = {}
        for group, patterns in (as_groups(groups) or {}).items():
            for member in match_names(inputs, patterns):
                if group_of.setdefault(member, str(group)) != str(group):
                    raise InputError(f"`{member}` is in both `{group_of[member]}` and `{group}`. Put it in one group.")
        clashes = [name for name in inputs if name not in group_of and name in group_of.values()]
        if clashes:
            raise InputError(f"The group `{clashes[0]}` has the name of an input outside it. Rename the group.")
        labels = [group_of.get(name, name) for name in inputs]
        names = tuple(dict.fromkeys(labels))
        if len(names) < 2:
            raise InputError(f"There is only `{names[0]}` to share the variance. Give at least two inputs or groups.")
        return cls(names, np.array([names.index(label) for label in labels]))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def grouped(self) -> bool:
        return len(self.names) < len(self.owners)

    def expand(self, sequences: Ints, cuts: Ints) -> tuple[Ints, Ints]:
        """Sequences of players, and cuts that count players, as orders and cuts of inputs."""
        if not self.grouped:
            return sequences, cuts
        orders = np.argsort(np.argsort(sequences, axis=-1)[..., self.owners], axis=-1, kind="stable")
        sizes = np.bincount(self.owners)[sequences]
        return orders, np.take_along_axis(np.cumsum(sizes, axis=-1) - sizes, cuts, axis=-1)


def as_sets(inputs: Sequence[str], sets: Groups | None) -> dict[str, Ints]:
    """The columns of each set. Unlike groups, sets may overlap, and their members are still reported alone."""
    if sets is not None and not isinstance(sets, Mapping):
        raise InputError('`sets` maps each set\'s name to its inputs, such as {"trial": ["response", "risk*"]}.')
    if clashes := [str(name) for name in sets or {} if str(name) in ("", *inputs)]:
        raise InputError(f"The set `{clashes[0]}` needs a name of its own, which no input has. Rename it.")
    members = {str(name): match_names(inputs, patterns) for name, patterns in (sets or {}).items()}
    return {name: np.array([inputs.index(member) for member in own]) for name, own in members.items()}
