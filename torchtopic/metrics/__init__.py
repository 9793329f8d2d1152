"""Scores and word rankings, on tensors and corpora."""
