"""What the models that take covariates share."""

from torch import Tensor

from .base import TopicModel
from .remembered import _Remembered


class WithCovariates(TopicModel):
    """Its `state_dict` includes the covariates' encoding."""

    @property
    def prevalence_terms(self) -> list[str]:
        """The rows of `coefficients`."""
        self._require_built()
        return self.covariates.terms

    def get_extra_state(self) -> Tensor:
        return self.covariates.to_tensor()

    def set_extra_state(self, state: Tensor) -> None:
        """Another encoding is not that of the remembered documents."""
        if (stored := self.covariates.replaced_by(state)) != self.covariates:
            self.covariates, self._remembered = stored, _Remembered()
