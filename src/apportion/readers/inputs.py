"""Reading a study's inputs from files that may hold either draws or a distribution."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from apportion.draws import Draws, Patterns
from apportion.errors import InputError
from apportion.readers import coda, monolix, nonmem, parameter_lists
from apportion.readers.formats import is_binary, read_draws
from apportion.readers.source import PathName, as_paths, open_sources

if TYPE_CHECKING:
    from apportion.joints import Joint


def read_inputs(
    *paths: PathName | Iterable[PathName],
    select: Patterns | None = None,
    weights: str | None = None,
    burn_in: float = 0,
    part: str | int | None = None,
) -> "Draws | Joint":
    """What `read_draws`, `read_estimates`, `read_salib` or `read_petab` gives, chosen by the first file's content.

    The arguments are those of `read_draws`. A file of estimates may be followed by its covariance matrix.
    """
    files = [monolix.estimates_in(path) for path in as_paths(paths)]
    sources = open_sources(files, part)
    first = sources[0]
    if not is_binary(first) and coda.gather(sources) is None:
        if nonmem.recognises(first):  # In a shell's `run1.*`, the matrix comes before the estimates.
            first = next((source for source in sources if nonmem.is_ext(source)), first)
        estimates = monolix.recognises(first) or (nonmem.recognises(first) and not nonmem.holds_draws(first))
        if estimates or parameter_lists.recognises(first):
            others = [source.path for source in sources if source is not first]
            if len(others) > int(estimates):
                allowed = "at most its covariance matrix" if estimates else "no other file"
                raise InputError(f"{first} states a distribution, not a chain of draws. Give it with {allowed}.")
            if weights is not None or burn_in:
                raise InputError(f"{first} states a distribution, so it has no weights or burn-in. Leave them out.")
            # Imported here because distributions load SciPy, which reading draws does not need.
            from apportion.readers.estimates import read_estimates
            from apportion.readers.petab import read_petab
            from apportion.readers.salib import read_salib

            if estimates:
                return read_estimates(first.path, covariance=others[0] if others else None, select=select, part=part)
            return (read_petab if parameter_lists.is_petab(first) else read_salib)(first.path, select=select)
    return read_draws(files, select=select, weights=weights, burn_in=burn_in, part=part)
