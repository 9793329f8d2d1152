"""The check of a document-term matrix."""

import sys
from array import array
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from torchtopic_kernels.block import MAX_DOC_LENGTH

from . import checks, room

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


def is_matrix(value: Any) -> bool:
    """Whether `value` is a SciPy, NumPy or torch matrix of numbers."""
    if isinstance(value, np.ndarray):
        return value.ndim == 2 and value.dtype.kind in "biuf"
    sparse = sys.modules.get("scipy.sparse")
    return isinstance(value, torch.Tensor) or (sparse is not None and sparse.issparse(value))


def count_matrix(name: str, matrix: Any, num_words: int) -> "csr_matrix":
    """A copy of `matrix` (D, V) as int32 CSR, once it is seen to hold raw counts."""
    from scipy import sparse

    given = matrix
    if isinstance(matrix, torch.Tensor) and matrix.ndim == 2:
        cells = matrix.detach().cpu().to_sparse_coo().coalesce()
        values = cells.values().double().numpy()
        matrix = sparse.coo_matrix((values, tuple(cells.indices().numpy())), tuple(cells.shape))
    elif not sparse.issparse(matrix) and not isinstance(matrix, torch.Tensor):
        matrix = checks.array_of(name, matrix)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must be a matrix of numbers, documents by words; got {checks.describe(given)}."
        )
    if matrix.shape[1] != num_words:
        raise ValueError(
            f"{name} has {matrix.shape[1]:,} columns but the vocabulary has {num_words:,} words. "
            "Corpus.from_counts(matrix, vocabulary) takes a word for each column."
        )
    matrix = matrix.astype(np.float32) if matrix.dtype == np.float16 else matrix
    counts = sparse.csr_matrix(matrix, dtype=np.float64, copy=True)
    counts.sum_duplicates()
    with np.errstate(invalid="ignore"):
        whole = (data := counts.data).astype(np.int32)
    odd = np.flatnonzero((whole != data) | (whole < 0))  # or too large, which is refused below
    if len(
        bad := odd[~np.isfinite(data[odd]) | (data[odd] < 0) | (data[odd] != data[odd].round())]
    ):
        rows = np.searchsorted(counts.indptr, bad, "right") - 1
        raise ValueError(
            f"{name} holds {data[bad[0]]:.7g} at row {rows[0]}, column {counts.indices[bad[0]]}. "
            "Raw counts are needed (whole numbers from 0), not TF-IDF or other weights. "
            f"Rows at fault: {checks.listing(np.unique(rows))}."
        )
    short_enough(np.asarray(counts.sum(1)).ravel())
    room.require(f"Holding {name}", 4 * int(data.sum()), "Use fewer documents.")
    counts.data = whole
    counts.eliminate_zeros()
    return counts


def short_enough(lengths: np.ndarray) -> None:
    if len(rows := np.flatnonzero(lengths > MAX_DOC_LENGTH)):
        raise ValueError(
            f"A document may have {MAX_DOC_LENGTH:,} tokens at most, but rows "
            f"{checks.listing(rows)} have more. Split them into parts."
        )


def bags_of_words(bags: Any, dictionary: Any) -> tuple["csr_matrix", list[str]]:
    """Documents as (id, count) pairs, and a mapping from ids to words -> counts and their words."""
    from scipy.sparse import csr_matrix

    if not hasattr(dictionary, "keys"):
        raise TypeError(f"dictionary must map ids to words; got {checks.describe(dictionary)}.")
    if not checks.is_sequence(bags):
        raise TypeError(f"bags must be a gensim corpus; got {checks.describe(bags)}.")
    columns = {number: place for place, number in enumerate(sorted(dictionary.keys()))}
    words, amounts, offsets = array("i"), array("d"), [0]
    for row, bag in enumerate(bags):
        try:
            for number, amount in bag:
                words.append(columns[number])
                amounts.append(float(amount))
        except KeyError as error:
            raise ValueError(
                f"Row {row} has the id {error}, which dictionary lacks. Pass the dictionary that "
                "made these documents."
            ) from None
        except (TypeError, ValueError):
            raise TypeError(f"Row {row} must hold (id, count) pairs, as doc2bow gives.") from None
        offsets.append(len(words))
    counts = csr_matrix((amounts, words, offsets), (len(offsets) - 1, len(columns)))
    return counts, [dictionary[number] for number in columns]
