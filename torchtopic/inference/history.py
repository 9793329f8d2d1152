"""What a fit reports about its own course."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class History:
    """One seed's objective, higher being better, after each of `iterations`.

    A sampler also gives log p(w | z) at those of its exact phase, as `word_log_likelihood`.
    """

    iterations: list[int]
    objective: list[float]
    converged: bool
    word_log_likelihood: list[float] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.iterations)

    def to_frame(self) -> "DataFrame":
        import pandas as pd

        return pd.DataFrame({"iteration": self.iterations, "objective": self.objective})

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"History({self.iterations[-1]:,} iterations, {self.objective[-1]:.4f}, {state})"
