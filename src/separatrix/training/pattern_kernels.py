"""Finding equal rows with a hash table, several times quicker than the sort that is its twin."""

import numpy as np

from separatrix.blocks.jit import frozen, ordered_kernel
from separatrix.core.arrays import Array, Ints


@ordered_kernel
def _divide(groups: Array, word: Array, bits: int, first: Ints) -> int:
    """Renumber the groups by first appearance, so that each has one word, and give their count."""
    slots, former, count = np.zeros(1 << bits, np.int32), np.empty(len(groups), np.int32), 0
    for i in range(len(groups)):
        group, cell = groups[i], word[i]
        key = (cell ^ (cell >> 32)) * 0x2545F4914F6CDD1D + group
        slot = np.int64(np.uint64(key * 0x61C8864680B583EB) >> np.uint64(64 - bits))
        while slots[slot] and (former[slots[slot] - 1] != group or word[first[slots[slot] - 1]] != cell):
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            former[count], first[count] = group, i
            count += 1
            slots[slot] = count
        groups[i] = slots[slot] - 1
    return count


def hashed_patterns(words: list[Array], most: float) -> tuple[Ints, Ints]:
    """Each pattern's first row and each row's pattern. It stops once it has found over ``most``."""
    groups, first, count = words[-1].astype(np.int32), np.empty(len(words[0]), np.intp), 0
    for word in words[:-1] or words:
        count = _divide(
            groups, frozen(np.ascontiguousarray(word, np.int64)), int(1.25 * len(groups)).bit_length(), first
        )
        if count > most:
            break
    return first[:count].copy(), groups
