"""What a fit without a penalty can say of its own uncertainty."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxlogreg.core.logistic import Params


class Likelihood(NamedTuple):
    """Of the fit, and of the model that ignores the columns."""

    log_likelihood: float
    null_log_likelihood: float
    lr_statistic: float  # For Firth's method it compares the penalised likelihoods.
    lr_df: int


@dataclass(frozen=True, eq=False)
class Inference:
    """The arrays are shaped as the model's `params` are, with one more axis at the end."""

    kind: str  # Of standard errors: classical, robust or clustered.
    root: Params  # R, for which R R^T is the covariance. Its squares may be out of range.
    confidence: float
    n_observations: float  # Row weights are frequencies.
    n_parameters: int
    likelihood: Likelihood | None = None  # Class weights leave none.
    n_clusters: int | None = None
    profile: Params | None = None  # For Firth's method: each interval's ends, and the p-value.

    @property
    def statistics(self) -> dict[str, Any]:
        from scipy.special import chdtrc  # Slow to import.

        n, k = self.n_observations, self.n_parameters
        found = {"errors": self.kind, "n_observations": n, "n_parameters": k}
        found |= {} if self.n_clusters is None else {"n_clusters": self.n_clusters}
        if self.likelihood is None:
            return found
        own, null, statistic, df = self.likelihood
        found |= {"log_likelihood": own, "null_log_likelihood": null}
        if self.kind != "clustered" and df > 0:  # The test takes the rows to be independent.
            p_value = float(chdtrc(df, statistic))
            found |= {"lr_statistic": statistic, "lr_df": df, "lr_p_value": p_value}
        criteria = {"aic": 2 * k - 2 * own, "bic": k * math.log(n) - 2 * own}
        return found | criteria | {"pseudo_r_squared": 1 - own / null}
