"""Tensor mathematics as modules. Every tensor leads with the seeds, S."""
