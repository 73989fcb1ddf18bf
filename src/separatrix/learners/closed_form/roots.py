"""Square roots of scatter matrices: any R with RᵀR = S. They keep the digits that S itself squares away."""

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from separatrix.core.arrays import Floats, Ints

_WEAK = 1e-5  # of a column's variance: with less left unexplained, rounding in S costs more than six digits
_ALIASED = 1e-10  # of a column's spread: with less left unexplained, it repeats the others
_ROUNDING = 2 * np.finfo(np.float64).eps


class PartialRoot:
    """The root of a scatter matrix as far as the matrix can be trusted, and the directions where it cannot.

    ``directions`` has a column for each weak term: that term less its regression on the strong ones.
    """

    def __init__(self, scatter: Floats) -> None:
        self._upper, self._strong = _pivoted_root(scatter, _WEAK)
        self._weak = np.setdiff1d(np.flatnonzero(scatter.diagonal() > 0), self._strong)
        self.directions = np.zeros((len(scatter), len(self._weak)))
        if len(self._weak):
            self.directions[self._weak, np.arange(len(self._weak))] = 1
            self.directions[self._strong] = -solve_triangular(
                self._upper[:, self._strong], self._upper[:, self._weak]
            )

    def completed(self, images: Floats, squares: Floats) -> Floats:
        """The whole root, given S·V and Vᵀ·S·V for the ``directions`` V, as measured on the rows."""
        if not len(self._weak):
            return self._upper
        explained = solve_triangular(self._upper[:, self._strong], images[self._strong], trans="T")
        rest, _ = _pivoted_root(squares - explained.T @ explained, 1e-13)
        root = np.vstack([self._upper, np.zeros((len(rest), self._upper.shape[1]))])
        root[:, self._weak] += np.vstack([explained, rest])
        return root


def _pivoted_root(scatter: Floats, tolerance: float) -> tuple[Floats, Ints]:
    """Cholesky's rows until no column has this share of its variance left, and the columns that led them."""
    varying = np.flatnonzero(scatter.diagonal() > 0)
    if not len(varying):
        return np.zeros((0, len(scatter))), varying
    scales = np.sqrt(scatter.diagonal()[varying])
    unit = scatter[np.ix_(varying, varying)] / scales / scales[:, None]
    upper, order, rank, _ = lapack.dpstrf(unit.T, tol=tolerance, overwrite_a=True)
    root = np.zeros((rank, len(scatter)))
    root[:, varying[order - 1]] = np.triu(upper[:rank]) * scales[order - 1]
    return root, varying[order[:rank] - 1]


def triangular(root: Floats) -> Floats:
    """An upper triangular root of the same matrix, with no more rows than columns."""
    return np.asarray(np.linalg.qr(root, mode="r")) if root.size else root[:0]


def lengths(root: Floats) -> Floats:
    """Each column's norm: the square root of the scatter's diagonal."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", root, root)))


def noise_floor(root: Floats, levels: Floats) -> Floats:
    """The length below which what is left of a column is rounding. ``levels`` is its length uncentred."""
    return np.maximum(_ALIASED * lengths(root), _ROUNDING * levels)


def independent_columns(root: Floats, noise: Floats) -> Ints:
    """As many columns as rise above their ``noise`` given one another. Of equals, the earlier is kept."""
    sizes = lengths(root)
    varying = np.flatnonzero(sizes > noise)
    if not len(varying):
        return varying
    scaled = root[:, varying] / sizes[varying]
    floors = noise[varying] / sizes[varying]
    if len(root) >= len(varying):  # Cholesky is several times quicker, and settles the clear cases
        clear = max(1e-9, 100 * floors.max() ** 2)
        if clear < 0.5 and len(_pivoted_root(scaled.T @ scaled, clear)[1]) == len(varying):
            return varying
    scaled *= np.linspace(1, 0.999, len(varying)) / floors
    upper, order = qr(scaled, mode="r", pivoting=True, overwrite_a=True)
    return np.sort(varying[order[: np.count_nonzero(np.abs(upper.diagonal()) > 1)]])


def regression(root: Floats, targets: Floats) -> Floats:
    """The least-squares coefficients of ``targets`` on independent columns, whatever their units."""
    width = root.shape[1]
    if not (width and targets.shape[1]):
        return np.zeros((width, targets.shape[1]))
    upper = triangular(np.hstack([root, targets]))
    return np.asarray(solve_triangular(upper[:width, :width], upper[:width, width:]))


def dependencies(root: Floats, noise: Floats, kept: Ints) -> Floats:
    """How each of the other columns is made from the ``kept`` ones: shape (kept, others)."""
    others = np.setdiff1d(np.arange(root.shape[1]), kept)
    coefficients = regression(root[:, kept], root[:, others])
    # A part that only rounding put there would look large from a column in much smaller units.
    is_real = np.abs(coefficients) * lengths(root)[kept, None] > noise[others]
    return np.where(is_real & (lengths(root) > noise)[others], coefficients, 0.0)
