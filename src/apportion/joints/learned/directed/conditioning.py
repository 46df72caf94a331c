"""Drawing some inputs of a directed model given the others, by randomise-then-optimise (Bardsley and others 2014).

Every input is given fresh noise, the kept ones too. Gauss-Newton steps then move the free inputs' noise as little as
they can to account for the kept values. That is exact for linear means and constant spreads, and for any input with no
kept descendant. It follows a thin curved sheet, and it never looks at the values that it replaces.

Only the inputs with children, the `inner` ones, are unknowns. Arrays hold inputs first and rows last.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from apportion.arrays import Bools, Floats, Ints
from apportion.joints.learned.directed.family import Family, Moments, Whitening
from apportion.joints.quadrature import Tabulated

BLOCK_VALUES = 2**18  # in one array, so that it stays in the cache
_SOUGHT = 5.5  # of an input's own spread, within which quadrature seeks its conditional
_MOST_STEPS = 12  # nearly every row has settled by 4
_FIRST_REACH, _SHRINKING = 2.5, 0.8  # the longest step in any one noise, which shrinks so that no row can cycle
_RELAXATION = 0.1, 1.5  # the least and the most of a step to take
# At first a large score says that the mean is far off, not that the spread is wide. Its cap rises by this factor.
_TRUSTED_SQUARE = 3.0
_SETTLED = 0.3  # the squared length of a step, in conditional standard deviations, that may be the last
# Nanoseconds a row, as measured: an entry of the Hessian, a slope, a term of a matrix product, a family's calls.
_ENTRY, _SLOPE, _PRODUCT, _CALLS = 0.7, 0.8, 0.02, 30
_FURTHEST = 5.0  # in standard deviations; polynomials are not to be trusted beyond


class Rows(NamedTuple):
    """`kept` is 1 or 0. A kept input's spread aims its squared score at 1 plus its `spread_noise`."""

    values: Floats
    kept: Floats
    noise: Floats
    spread_noise: Floats
    whitening: Whitening | None  # for the last family, if its children are correlated

    def take(self, rows: Ints) -> "Rows":
        values, kept, noise, spread_noise = (part.take(rows, axis=1) for part in self[:4])
        return Rows(values, kept, noise, spread_noise, self.whitening and self.whitening.take(rows))


class _Front(NamedTuple):
    """Where one inner input's row of the sparse Hessian lies, and the block that eliminating it updates."""

    scope: Ints
    row: Ints
    column: Ints
    block: Ints


class Conditioner:
    """`families` are in order, with the inputs numbered as they come. Each of the first `inner` has one child."""

    def __init__(self, families: Sequence[Family], inner: int) -> None:
        self.families, self.inner = families, inner
        ends = np.cumsum([len(family.children) for family in families]).tolist()
        self.parts = [slice(end - len(family.children), end) for family, end in zip(families, ends, strict=True)]
        place = np.argsort(np.concatenate([family.children for family in families]))
        self.parents = [place[family.parents] for family in families]
        self.descendants = np.zeros((inner, ends[-1]), np.float32)
        for part, parents in zip(self.parts[::-1], self.parents[::-1], strict=True):
            self.descendants[parents, part] = 1
            if part.start < inner:
                self.descendants[parents] = np.maximum(self.descendants[parents], self.descendants[part])
        self._lay_out()
        curved = [family.typical_spreads.min() for family in families if family.curved]
        # A step along a sheet leaves it by about the step's square.
        self._short = np.sqrt(min(curved)) if curved else np.inf

    def _lay_out(self) -> None:
        """The entries that eliminating the inner inputs, the last first, fills in. Column `inner` is the gradient."""
        inner, slots = self.inner, dict[tuple[int, int], int]()

        def block(rows: list[int], columns: list[int]) -> Ints:
            found = [[slots.setdefault((i, j), len(slots)) for j in [*columns, inner]] for i in rows]
            return np.array(found, int).reshape(len(rows), len(columns) + 1)

        cliques = [[*parents.tolist(), k][: len(parents) + (k < inner)] for k, parents in enumerate(self.parents)]
        self._blocks = [block(clique, clique) for clique in cliques]
        scopes: list[set[int]] = [set() for _ in range(inner)]
        for clique in filter(None, cliques):
            scopes[max(clique)].update(clique)
        self._fronts: list[_Front] = []
        for k in range(inner - 1, -1, -1):
            scope = sorted(scopes[k] - {k})
            if scope:
                scopes[scope[-1]].update(scope)
            row, column = block([k], [k, *scope])[0], block(scope, [k])[:, 0]
            self._fronts.insert(0, _Front(np.array(scope, int), row, column, block(scope, scope)))
        self._entries = len(slots)

    @property
    def work(self) -> float:
        """Roughly the nanoseconds of one step for one row."""
        blocks = sum(block.size for block in self._blocks) + sum(front.block.size for front in self._fronts)
        slopes = sum(len(f.children) * (3 + len(f.parents)) * (2 - f.steady) for f in self.families)
        last = self.families[-1]
        whitening = 0 if last.root is None else (2 + len(last.parents)) * (_PRODUCT * last.root.size + len(last.root))
        terms = sum(len(family.powers) for family in self.families)
        return _ENTRY * blocks + _SLOPE * slopes + whitening + terms + _CALLS * len(self.families)

    def whitening(self, orders: Ints, precision: type) -> Whitening | None:
        """Of any correlated leaves, for these orders. It has no rows yet."""
        return self.families[-1].whitening(np.argsort(orders)[:, self.parts[-1]], precision) if len(orders) else None

    def along(self, order: Ints, values: Floats) -> Whitening | None:
        """The same for rows that all follow one order."""
        whitening = self.whitening(order[None], values.dtype.type)
        return whitening and whitening._replace(orders=np.zeros(values.shape[1], int))

    def scores(self, values: Floats, whitening: Whitening | None) -> tuple[Floats, Floats]:
        """Each input's noise and spread."""
        scores, spreads = np.empty_like(values), np.empty_like(values)
        for family, part, parents in zip(self.families, self.parts, self.parents, strict=True):
            means, spreads[part], _, _ = family.at(values[parents])
            scores[part] = (values[part] - means) / spreads[part]
        if whitening:
            scores[part] = whitening.whitened(scores[part])
            spreads[part] *= whitening.colour[0].diagonal()[:, None]
        return scores, spreads

    def conditional(self, values: Floats, place: int) -> Tabulated:
        """The distribution of one input given all the others, by quadrature over its own and its children's laws."""
        whitening = self.along(np.arange(len(values)), values)
        means, spreads = (part[0] for part in self.families[place].at(values[self.parents[place]])[:2])
        spreads = np.broadcast_to(spreads, means.shape)

        def log_density(rows: Ints, grid: Floats) -> Floats:
            logs, step = -np.square((grid - means[rows]) / spreads[rows]) / 2, max(1, BLOCK_VALUES // grid.size)
            for family, part, parents in zip(self.families, self.parts, self.parents, strict=True):
                if place not in parents:
                    continue
                given, children = values[parents][:, None, rows], values[part][:, None, rows]
                for points in np.array_split(np.arange(len(grid)), min(-(-len(children) // step), len(grid))):
                    tried = given.repeat(len(points), axis=1)
                    tried[parents == place] = grid[points]
                    found = family.at(tried.reshape(len(parents), -1))
                    scores = (found.means.reshape(-1, *tried.shape[1:]) - children).reshape(found.means.shape)
                    scores /= found.spreads
                    if family.root is not None and whitening:
                        scores = whitening.whiten[0] @ scores
                    total = np.einsum("nr,nr->r", scores, scores) / 2 + np.log(found.spreads).sum(axis=0)
                    logs[points] -= total.reshape(len(points), -1)
            return logs

        return Tabulated.of(log_density, means - _SOUGHT * spreads, means + _SOUGHT * spreads)

    def draw(self, rows: Rows) -> Floats:
        """`rows.values`, overwritten where they are not kept."""
        self.descend(rows, self.solve(rows))
        return rows.values

    def solve(self, rows: Rows) -> Floats:
        """The noise of the inner inputs, once it accounts for the kept values."""
        result = rows.noise[: self.inner].clip(-_FURTHEST, _FURTHEST)
        moving = np.flatnonzero(((self.descendants @ rows.kept) * (1 - rows.kept[: self.inner])).any(axis=0))
        rows, noise = rows.take(moving), result.take(moving, axis=1)
        before, taken = np.zeros_like(noise), np.ones(len(moving), noise.dtype)
        for count in range(_MOST_STEPS if len(moving) else 0):
            step, length = self._step(rows, noise, _TRUSTED_SQUARE ** min(count + 1, 3))
            if self._short == np.inf:
                result[:, moving] = noise + step
                break
            if count:  # Aitken's relaxation, against the swings that the neglected curvature causes
                change = before - step
                taken *= np.einsum("kr,kr->r", before, change) / (np.einsum("kr,kr->r", change, change) + 1e-12)
                taken = np.where(taken > 0, taken.clip(*_RELAXATION), 1)
            longest = np.abs(step).max(axis=0)
            taken = np.minimum(_FIRST_REACH * _SHRINKING**count / (longest + 1e-9), taken)
            result[:, moving] = noise = (noise + step * taken).clip(-_FURTHEST, _FURTHEST)
            going = np.flatnonzero((length > _SETTLED) | (longest > self._short))
            if not len(going):
                break
            rows, moving, taken = rows.take(going), moving[going], taken[going]
            noise, before = noise.take(going, axis=1), step.take(going, axis=1)
        return result

    def descend(self, rows: Rows, noise: Floats) -> None:
        """Set the free values from the inner inputs' `noise`, and the leaves' own."""
        for k, (family, part, parents) in enumerate(zip(self.families, self.parts, self.parents, strict=True)):
            means, spreads, _, _ = family.at(rows.values[parents])
            scores = (noise if k < self.inner else rows.noise)[part]
            if family.root is not None and rows.whitening:
                given = rows.whitening.whitened((rows.values[part] - means) / spreads * rows.kept[part])
                _replace(given, scores, rows.kept[part])
                scores = rows.whitening.coloured(given)
            means += spreads * scores
            _replace(rows.values[part], means, rows.kept[part])

    def linearised(self, rows: Rows, noise: Floats, trusted: float) -> tuple[Floats, list[Floats], list[Moments]]:
        """The Hessian and gradient, once the inner inputs are eliminated; each one's own row; and all the moments."""
        hessian = np.zeros((self._entries, noise.shape[1]), noise.dtype)
        own_rows: list[Floats] = []
        moments = []
        for k, (family, part, parents) in enumerate(zip(self.families, self.parts, self.parents, strict=True)):
            values, kept, count = rows.values[part], rows.kept[part], len(parents)
            moments.append(found := family.at(rows.values[parents], slopes=True))
            means, spreads, mean_slopes, spread_slopes = found
            inverse: Floats = 1 / spreads
            if k < self.inner:
                _replace(values, means + spreads * noise[k], kept)
            elif not count:
                continue
            else:
                inverse = inverse * kept
            scores: Floats = (values - means) * inverse
            # One least-squares equation for each child: how its score moves with each unknown, and its target.
            equations = np.empty((count + 1 + (k < self.inner), *scores.shape), scores.dtype)
            np.multiply(mean_slopes, -inverse, out=equations[:count])
            if family.root is not None and rows.whitening:
                scores, spread_slopes = _decorrelate(equations, scores, spread_slopes, kept, rows.whitening)
            np.subtract(rows.noise[part], scores, out=equations[-1])
            if k < self.inner:
                equations[count] = inverse
                if spread_slopes is not None:
                    equations[:count] -= spread_slopes * (scores * (1 - kept))
                own_rows.append(equations[:-1, 0])
            block = np.einsum("inr,jnr->ijr", equations[:-1], equations)
            if spread_slopes is not None:
                squares = np.square(scores) * kept
                if family.root is not None:
                    squares = kept * (squares.sum(axis=0) / np.maximum(kept.sum(axis=0), 1))
                _add_spreads(block[:count], squares, spread_slopes, kept, 1 + rows.spread_noise[part], trusted)
            hessian[self._blocks[k]] += block
        for k in range(self.inner - 1, -1, -1):
            front, row = self._fronts[k], hessian[self._fronts[k].row]
            # Rounding cannot be allowed to take a pivot below the input's own precision.
            variance = (1 - rows.kept[k]) / np.maximum(row[0], np.square(own_rows[k][-1]))
            gains = row[1:] * variance
            hessian[front.block] -= row[1:-1, None] * gains
            hessian[front.row[0]], hessian[front.row[1:]] = variance, gains
        return hessian, own_rows, moments

    def _step(self, rows: Rows, noise: Floats, trusted: float) -> tuple[Floats, Floats]:
        """The step in the inner inputs' noise, and its squared length in conditional standard deviations."""
        factor, own_rows, _ = self.linearised(rows, noise, trusted)
        changes, step, length = np.empty_like(noise), np.empty_like(noise), np.zeros_like(noise[0])
        for k, front in enumerate(self._fronts):
            row = factor[front.row]
            changes[k] = row[-1] - np.einsum("ir,ir->r", row[1:-1], changes[front.scope])
            step[k] = np.einsum("ir,ir->r", own_rows[k][:-1], changes[self.parents[k]]) + own_rows[k][-1] * changes[k]
            length += np.square(row[-1]) / (row[0] + 1e-30)
        return np.nan_to_num(step, posinf=0, neginf=0) * (1 - rows.kept[: self.inner]), length

    def laplace(self, values: Floats, kept: Bools, whitening: Whitening | None) -> tuple[Floats, Floats]:
        """The mode of the free inputs given the kept ones, and their standard deviations about it."""
        zeros = np.zeros_like(values)
        rows = Rows(values.copy(), zeros + kept, zeros, zeros, whitening)
        noise = self.solve(rows)
        factor, _, moments = self.linearised(rows, noise, _TRUSTED_SQUARE**3)
        covariance, variances = np.zeros_like(factor), np.empty_like(values)
        for k, front in enumerate(self._fronts):  # the entries of the inverse that lie in the factor's pattern
            row = factor[front.row]
            with_scope = -np.einsum("ijr,jr->ir", covariance[front.block[:, :-1]], row[1:-1])
            covariance[front.row[1:-1]] = covariance[front.column] = with_scope
            variances[k] = covariance[front.row[0]] = row[0] - np.einsum("ir,ir->r", with_scope, row[1:-1])
        for k in range(self.inner, len(self.families)):
            means, spreads, slopes, _ = moments[k]
            if self.families[k].root is not None and whitening:
                own = rows.kept[self.parts[k]]
                stacked = np.concatenate([-slopes, (values[self.parts[k]] - means)[None]]) / spreads * own
                pulls = whitening.coloured(whitening.whitened(stacked) * own) * spreads
                means, slopes = means + pulls[-1], slopes + pulls[:-1]
                spreads = spreads * np.sqrt(whitening._replace(colour=whitening.colour**2).coloured(1 - own))
            through = np.einsum("ijr,jnr->inr", covariance[self._blocks[k][:, :-1]], slopes)
            variances[self.parts[k]] = np.square(spreads) + np.einsum("inr,inr->nr", through, slopes)
            rows.values[self.parts[k]] = means
        return rows.values, np.sqrt(np.maximum(variances, 1e-30))


def _add_spreads(block: Floats, squares: Floats, slopes: Floats, kept: Floats, aims: Floats, trusted: float) -> None:
    """Add to the parents' rows of a Hessian and gradient what the kept children's squared scores say of them."""
    seen = kept.sum(axis=0)
    mean_square = squares.sum(axis=0) / np.maximum(seen, 1) + 1e-9
    # Between Fisher's curvature and the observed one, so that a spread far out is reached in a few steps.
    curvature = 2 * (np.minimum(mean_square, trusted) * seen + 1) / (seen + 1)
    block[:, : len(slopes)] += np.einsum("inr,jnr->ijr", slopes * kept, slopes) * curvature
    block[:, -1] += np.einsum("inr,nr->ir", slopes, squares * np.minimum(trusted / mean_square, 1) - aims * kept)


def _decorrelate(
    equations: Floats, scores: Floats, spread_slopes: Floats | None, kept: Floats, whitening: Whitening
) -> tuple[Floats, Floats | None]:
    """Turn the `equations` of correlated children, in place, into independent ones. Gives their scores and slopes.

    A change that all the spreads share scales the independent scores alike. What differs between them moves the scores.
    """
    if spread_slopes is not None:
        shared = np.einsum("inr,nr->ir", spread_slopes, kept)[:, None] / np.maximum(kept.sum(axis=0), 1)
        differences = spread_slopes - shared
        equations[:-1] -= differences * scores
        spread_slopes = shared + differences * 0.5**0.5
    equations[-1] = scores
    np.multiply(whitening.whitened(equations), kept, out=equations)
    return equations[-1].copy(), spread_slopes


def _replace(values: Floats, fresh: Floats, kept: Floats) -> None:
    """In place, where `kept` is 0. Arithmetic is several times faster than a masked copy."""
    values *= kept
    values += fresh * (1 - kept)
