"""What a fit reports about its own course."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class History:
    """One seed's objective, higher being better, after each of `iterations`."""

    iterations: list[int]
    objective: list[float]
    converged: bool

    def __len__(self) -> int:
        return len(self.iterations)

    def to_frame(self) -> "DataFrame":
        import pandas as pd

        return pd.DataFrame({"iteration": self.iterations, "objective": self.objective})

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        return f"History({self.iterations[-1]:,} iterations, {self.objective[-1]:.4f}, {state})"
