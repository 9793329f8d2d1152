"""Corpora that any user can get: one real, one planted."""

from .data.planted import PlantedCorpus, make_corpus
from .data.sotu import load_sotu

__all__ = ["PlantedCorpus", "load_sotu", "make_corpus"]
