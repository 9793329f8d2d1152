"""Functions over fitted models: scores, the choice of K, and effects."""
