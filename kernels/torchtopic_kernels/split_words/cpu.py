import sys
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..threads import serial
from . import BREAKS, STARTS, Words, role

BATCH = 2**22  # characters at a time
U64 = np.uint64

# Filled as characters are met: classifying all of Unicode takes longer than most corpora.
_roles = np.zeros(sys.maxunicode + 1, np.uint8)
_roles[:128] = [role(chr(code)) for code in range(128)]


def split_words(texts: Sequence[str]) -> Words:
    sizes = np.fromiter(map(len, texts), np.int64, len(texts)) + 1
    cuts = [0, *(np.flatnonzero(np.diff((sizes.cumsum() - sizes) // BATCH)) + 1), len(texts)]
    known: dict[str, int] = {}
    ids, lengths = [], np.zeros(len(texts), np.int64)
    for start, stop in pairwise(cuts):
        joined = " ".join([*texts[start:stop], ""])
        codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<u4")
        if not joined.isascii():
            rare = codes[codes > 127]
            for code in np.unique(rare[_roles[rare] == 0]):
                _roles[code] = role(chr(code))
        found, spans = _scan(codes, sizes[start:stop], _roles, lengths[start:stop])
        ends = zip(*spans.T.tolist(), strict=True)
        numbers = [known.setdefault(joined[a:b], len(known)) for a, b in ends]
        ids.append(np.array(numbers, np.int32).take(found))
    return Words(list(known), np.concatenate(ids), lengths)


@serial
def _scan(
    codes: np.ndarray, sizes: np.ndarray, roles: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each word's number, and the span where each number first stands. Texts end in a space."""
    most, one = len(codes) // 2 + 1, U64(1)
    ids, spans = np.empty(most, np.int32), np.empty((most, 2), U64)
    hashes, bits = np.empty(most, U64), U64(12)
    slots = np.zeros(one << bits, np.uint32)  # a word's number plus 1, by open addressing
    at, tokens, distinct = U64(0), U64(0), U64(0)
    for row in range(len(sizes)):
        end, before = at + U64(sizes[row]), tokens
        while at < end:
            if roles[codes[at]] != STARTS:
                at += one
                continue
            first, code = at, U64(0)
            while roles[codes[at]] != BREAKS:
                code = (code + codes[at]) * U64(0x9E3779B97F4A7C15)
                code ^= code >> U64(29)
                at += one
            slot = code >> (U64(64) - bits)
            while slots[slot]:
                number = slots[slot] - one
                if hashes[number] == code and spans[number, 1] - spans[number, 0] == at - first:
                    differ = U64(0)
                    for i in range(at - first):
                        differ |= codes[spans[number, 0] + i] ^ codes[first + i]
                    if not differ:
                        break
                slot = (slot + one) & U64(len(slots) - 1)
            if not slots[slot]:
                spans[distinct, 0], spans[distinct, 1], hashes[distinct] = first, at, code
                distinct += one
                slots[slot] = distinct
            ids[tokens] = slots[slot] - one
            tokens += one
            if distinct * U64(4) > U64(len(slots)):
                bits += U64(2)
                slots = _spread(hashes[:distinct], bits)
        lengths[row] = tokens - before
    return ids[:tokens], spans[:distinct]


@serial
def _spread(hashes: np.ndarray, bits: int) -> np.ndarray:
    """A table of 2^bits slots that holds the words with these hashes."""
    slots = np.zeros(U64(1) << bits, np.uint32)
    for number in range(len(hashes)):
        slot = hashes[number] >> (U64(64) - bits)
        while slots[slot]:
            slot = (slot + U64(1)) & U64(len(slots) - 1)
        slots[slot] = number + 1
    return slots
