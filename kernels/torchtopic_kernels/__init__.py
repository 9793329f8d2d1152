"""The hot loops of torchtopic, one folder per op.

An op has a plain torch `reference`, and a `cpu` (Numba) or `cuda` (Triton) back end where the
reference is too slow. Shape letters: S seeds, D documents, V words, N tokens, K topics, and W for
K padded to a multiple of `CHUNK`.
"""
