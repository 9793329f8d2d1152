"""Encode, reduce, cluster and label: the stages of the embedding models."""
