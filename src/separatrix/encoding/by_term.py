"""Options that users give by column or by term, such as penalty factors, as a value for each term."""

import math
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np

from separatrix.core.arrays import Floats, Ints
from separatrix.core.errors import InputError
from separatrix.core.messages import either, option
from separatrix.core.spelling import listing
from separatrix.encoding.encoding import Encoding
from separatrix.encoding.matching import suggestion
from separatrix.encoding.term_map import SHARED


def penalty_factors(given: Any, encoding: Encoding) -> Floats | None:
    """Each term's factor, from a dict by column or term, or from a list with one for each column.

    >>> from separatrix.encoding import EncodingOptions, learn_encoding
    >>> encoding, _ = learn_encoding({"arm": ["a", "b", "c"], "age": [30, 40, 50]}, None, EncodingOptions())
    >>> penalty_factors({"arm=b": 0, "arm": 2}, encoding).tolist()
    [2.0, 0.0, 2.0, 1.0]
    """
    if given is None:
        return None
    factors = np.ones(encoding.width)
    for terms, factor in _by_term("penalty_factor", given, encoding, _factor):
        factors[terms] = factor
    return factors


def unpenalised_columns(given: Any) -> tuple[str | int, ...]:
    """The names or positions whose penalty factor is 0."""
    listed = enumerate(given) if isinstance(given, list | tuple | np.ndarray) else ()
    pairs = given.items() if hasattr(given, "items") else listed
    return tuple(key for key, factor in pairs if isinstance(factor, Real) and not factor)


def term_bounds(given: Any, encoding: Encoding) -> tuple[Floats, Floats] | None:
    """Each term's lower and upper bound, from pairs given as factors are, or from one pair for all.

    None if no bound is finite.
    """
    if given is None:
        return None
    bounds = np.full((encoding.width, 2), (-np.inf, np.inf))
    if isinstance(given, list | tuple) and all(end is None or isinstance(end, Real) for end in given):
        bounds[:] = _pair("every term", given)
    else:
        for terms, pair in _by_term("bounds", given, encoding, _pair):
            bounds[terms] = pair
    return (bounds[:, 0], bounds[:, 1]) if np.isfinite(bounds).any() else None


def column_groups(encoding: Encoding) -> Ints:
    """Each term's group: that of its column, or one for each set of columns that make terms together."""
    term_map = encoding.term_map
    groups, shared = term_map.owners.copy(), dict[frozenset[str], int]()
    for term in np.flatnonzero(groups == SHARED).tolist():
        groups[term] = shared.setdefault(frozenset(term_map.terms[term].columns), len(term_map) + len(shared))
    return groups


def _by_term(
    name: str, given: Any, encoding: Encoding, read: Callable[[str, Any], Any]
) -> Iterator[tuple[Ints | int, Any]]:
    """Terms with their value. Those named singly come last, and so overrule their column."""
    term_map = encoding.term_map
    if not hasattr(given, "items"):
        if not isinstance(given, list | tuple | np.ndarray) or len(given) != len(term_map):
            raise InputError(
                option(name) + " must be a dict by column or term, or a list with one entry for each of the "
                f"{len(term_map):,} columns."
            )
        given = dict(enumerate(given))
    is_named = any(isinstance(key, str) for key in given.keys())  # noqa: SIM118 (a Series iterates values)
    columns = [entry.name for entry in term_map] if is_named else []
    known, singles = set(columns), []
    for key, value in given.items():
        if key in known or (isinstance(key, Integral) and not isinstance(key, bool)):
            entry = term_map[key]
            yield entry.terms, read(repr(entry.name), value)
        else:
            singles.append((key, read(repr(key), value)))
    places = {term.name: at for at, term in enumerate(term_map.terms)} if singles else {}
    for key, value in singles:
        if key not in places:
            names = list(dict.fromkeys([*columns, *places]))
            raise InputError(
                option(name) + f" names {key!r}, which is not a column or a term. "
                f"{suggestion(str(key), names)}Choose among {listing(names)}.",
                kind="unknown-column",
                column=str(key),
            )
        yield places[key], value


def _factor(subject: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(
            option("penalty_factor") + f" for {subject} must be a finite number, 0 or more, not {value!r}."
        )
    return float(value)


def _pair(subject: str, value: Any) -> tuple[float, float]:
    ends = list(value) if isinstance(value, list | tuple | np.ndarray) else []
    if len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends):
        lower, upper = -math.inf if ends[0] is None else ends[0], math.inf if ends[1] is None else ends[1]
        if lower <= upper and lower < math.inf and upper > -math.inf:
            return float(lower), float(upper)
    raise InputError(
        option("bounds")
        + f" for {subject} must be a lower bound and then an upper one, such as "
        + either("(0, None) or (-1, 1)", "0: or -1:1")
        + f", not {value!r}."
    )
