"""Telling equal stretches of a long text from different ones, without making a string of each."""

import numpy as np

from separatrix.core.arrays import Array, Ints

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # its multiples spread any keys evenly over their top bits
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def letters_of(text: str) -> tuple[Array, list[str]]:
    """Each character's position in an alphabet, in the narrowest type, and that alphabet. NUL is first."""
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8), list(map(chr, range(128)))
    points = np.frombuffer(text.encode("utf-32-le"), "<u4").astype(np.intp)
    is_used = np.zeros(points.max() + 1, bool)
    is_used[0] = is_used[points] = True
    used = np.flatnonzero(is_used)
    positions = (is_used.cumsum() - 1).astype(np.min_scalar_type(len(used) - 1))
    return positions.take(points), list(map(chr, used.tolist()))


def factorised(keys: Ints) -> tuple[Ints, Ints]:
    """``np.unique(keys, return_inverse=True)`` of 64-bit integers, by a hash table instead of an argsort.

    >>> factorised(np.array([7, 3, 7]))
    (array([3, 7]), array([1, 0, 1]))
    """
    ordered = np.sort(keys)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(keys)]]
    bits = len(distinct).bit_length() + 2
    slots, wanted = (
        (each.view(np.uint64) * _GOLDEN >> np.uint64(64 - bits)).view(np.int64) for each in (distinct, keys)
    )
    table = np.zeros(1 << bits, np.min_scalar_type(len(distinct)))
    table[slots] = np.arange(len(distinct))
    found = table.take(wanted).astype(np.intp)
    collided = np.flatnonzero(distinct.take(found) != keys)
    found[collided] = distinct.searchsorted(keys[collided])
    return distinct, found


def numbered_spans(text: str, letters: Array, starts: Ints, sizes: Ints, numbers: dict[str, int]) -> Ints:
    """``numbers[span]`` for each span of the text, none of which holds NUL.

    A span whose ``letters`` fit in eight bytes is its own key, and only one of its kind is looked up.
    """
    size = letters.itemsize
    padded = np.concatenate([letters, np.zeros(8, letters.dtype)])
    eights = np.ndarray(len(letters), "<u8", padded, strides=(size,))
    is_long = sizes * size > 8
    short, long = np.flatnonzero(~is_long), np.flatnonzero(is_long)
    keys = eights[starts[short]] & _MASKS.take(sizes[short] * size)
    distinct, kinds = factorised(keys.astype(np.int64))
    examples = np.empty(len(distinct), np.intp)
    examples[kinds] = short

    def looked_up(spans: Ints) -> Ints:
        slices = map(slice, starts[spans].tolist(), (starts[spans] + sizes[spans]).tolist())
        return np.fromiter(map(numbers.__getitem__, map(text.__getitem__, slices)), np.int32, len(spans))

    codes = np.empty(len(starts), np.int32)
    codes[short], codes[long] = looked_up(examples).take(kinds), looked_up(long)
    return codes
