"""What both estimators share: scikit-learn's checks on data, and prediction."""

from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from jaxlogreg.core import formulas, multinomial
from jaxlogreg.core.arrays import Array, namespace
from jaxlogreg.core.logistic import Params
from jaxlogreg.fits.dataset import Dataset
from jaxlogreg.inputs.features import as_features
from jaxlogreg.inputs.labels import are_shares
from jaxlogreg.models.coefficients import as_coefficients
from jaxlogreg.options import FitOptions
from jaxlogreg.resources.foreign import on_host, shared
from jaxlogreg.rows.host import as_block
from jaxlogreg.rows.logits import Link, block_outputs


class LinearClassifier(ClassifierMixin, BaseEstimator):
    classes_: np.ndarray
    coef_: np.ndarray
    intercept_: np.ndarray
    fit_intercept: bool

    def decision_function(self, X: Any) -> np.ndarray:
        """The logit of `classes_[1]` for each row; or with three or more classes, of each."""
        return self._outputs(X, None)

    def predict(self, X: Any) -> np.ndarray:
        z = self.decision_function(X)
        return self.classes_.take(z.argmax(axis=1) if z.ndim == 2 else (z > 0).view(np.uint8))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Shape (n, classes), in the order of `classes_`."""
        return self._outputs(X, _probabilities)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Finite wherever the logit is, even if the probability rounds to 0."""
        return self._outputs(X, _log_probabilities)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _dataset(self, X: Any, y: Any, options: FitOptions) -> Dataset:
        """With the classes in NumPy's order, on which scikit-learn's metrics rely."""
        features = _features(X)
        validate_data(self, X, y, skip_check_array=True)
        y = shared(y) if isinstance(features, jax.Array) else on_host(y)
        y = y if isinstance(y, jax.Array) else np.asarray(y)
        y = y if y.ndim == 1 and y.dtype.kind != "c" else column_or_1d(on_host(y), warn=True)
        if len(y) and are_shares(y):
            raise ValueError("The target is continuous. For proportions, use jaxlogreg.fit.")
        dataset = Dataset.of_arrays(features, y, options, sorts_classes=True)
        self.classes_, names = dataset.classes, getattr(self, "feature_names_in_", None)
        return dataset._replace(names=None if names is None else [*names])

    def _outputs(self, X: Any, link: Link) -> np.ndarray:
        if not hasattr(self, "coef_"):  # scikit-learn's checks take longer than one row does.
            check_is_fitted(self)
        features, has_names = (
            _features(X),
            hasattr(self, "feature_names_in_") or hasattr(X, "columns"),
        )
        if has_names or features.shape[1] != getattr(self, "n_features_in_", None):
            validate_data(self, X, skip_check_array=True, reset=False)
        block = as_block(features, np.zeros(features.shape[0], bool))
        return block_outputs(self._params(), block, link=link)

    def _params(self) -> Params:
        weights = np.asarray(self.coef_, np.float64)
        bias = np.zeros(len(weights)) + self.intercept_
        return Params(weights[0], bias[0]) if len(weights) == 1 else Params(weights.T, bias)

    def _keep(self, params: Params) -> None:
        self.coef_ = as_coefficients(Params(params.weights)).copy()
        self.intercept_ = np.zeros(len(self.coef_)) + (0.0 if params.bias is None else params.bias)


def _features(X: Any) -> Any:
    try:
        return as_features(X)
    except ValueError:
        check_array(X, accept_sparse=True)  # Its errors are those that scikit-learn's users expect.
        raise


def _probabilities(z: Array) -> Array:
    if z.ndim == 2:
        return multinomial.softmax(z)
    xp = namespace(z)  # The likelier class has what the other leaves, to all its digits.
    return xp.abs(xp.array([z < 0, z >= 0]) - formulas.sigmoid(-xp.abs(z))).T


def _log_probabilities(z: Array) -> Array:
    if z.ndim == 2:
        return multinomial.log_softmax(z)
    xp = namespace(z)  # A row for each class, since NumPy is slow along a short axis.
    return -formulas.cross_entropy(xp.array([-z, z]), xp.ones(())).T
