"""From the user's X, y and weights to blocks, class codes and checked weights.

An ``Encoding`` is learned once, saved with the model, and applied to every later X.
"""

from separatrix.encoding.basis import Basis
from separatrix.encoding.bumps import Bumps
from separatrix.encoding.column import Column, TermGroup
from separatrix.encoding.encoding import ColumnReading, Encoding, require_finite
from separatrix.encoding.labels import (
    LabelCounts,
    UnknownLabelsError,
    count_labels,
    encode_labels,
    match_labels,
)
from separatrix.encoding.levels import CategoricalColumn
from separatrix.encoding.notices import CellCounts
from separatrix.encoding.numeric import Imputation, NumericColumn, OffsetColumn
from separatrix.encoding.options import EncodingOptions
from separatrix.encoding.polynomial import Polynomial
from separatrix.encoding.profile import ColumnProfile, learn_encoding, profile_columns
from separatrix.encoding.record import Term
from separatrix.encoding.splines import Splines
from separatrix.encoding.term_map import ColumnTerms, TermMap
from separatrix.encoding.text import TextColumn
from separatrix.encoding.weights import check_weights, class_factors

__all__ = [
    "Basis",
    "Bumps",
    "CategoricalColumn",
    "CellCounts",
    "Column",
    "ColumnProfile",
    "ColumnReading",
    "ColumnTerms",
    "Encoding",
    "EncodingOptions",
    "Imputation",
    "LabelCounts",
    "NumericColumn",
    "OffsetColumn",
    "Polynomial",
    "Splines",
    "Term",
    "TermGroup",
    "TermMap",
    "TextColumn",
    "UnknownLabelsError",
    "check_weights",
    "class_factors",
    "count_labels",
    "encode_labels",
    "learn_encoding",
    "match_labels",
    "profile_columns",
    "require_finite",
]
