import numpy as np
from scipy.sparse import csr_matrix


def overlaps(
    words: np.ndarray, starts: np.ndarray, stops: np.ndarray, pairs: np.ndarray, num_words: int
) -> np.ndarray:
    lengths = stops - starts
    windows = np.repeat(stops - lengths.cumsum(), lengths) + np.arange(lengths.sum())
    cells = np.ones(len(windows), np.int64), (np.repeat(words, lengths), windows)
    present = csr_matrix(cells, (num_words, stops.max())).sign()
    return (present @ present.T).toarray()[pairs[:, 0], pairs[:, 1]]
