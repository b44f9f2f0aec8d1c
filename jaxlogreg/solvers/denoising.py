"""Where the columns are uncorrelated, nearly all of a sample's Hessian is sampling noise.

About their means, the true Hessian is then diagonal, except that it is flatter along the weights'
own direction. Keeping just that much makes a far better preconditioner than the sample does.
"""

import numpy as np
import scipy.linalg

_LEAST_TERMS = 100  # With fewer, a sample is large enough that its noise costs no pass.
_SLACK = 1.15  # On the edges of the noise's spectrum, which a finite sample overshoots.
_EFFECTIVE_SHARE = 0.7  # Rows differ in curvature, so they count for fewer than their number.


def denoised(hessian: np.ndarray, theta: np.ndarray, n_rows: int) -> np.ndarray | None:
    """That simple form of `hessian`, whose last term is the bias, if the rest looks like noise.

    Relative to the truth, a sample's eigenvalues lie between Marchenko and Pastur's two edges. One
    outside them is real structure, such as two nearly equal columns, and gives None.
    """
    if len(theta) < _LEAST_TERMS:
        return None
    means = hessian[-1] / np.sqrt(hessian[-1, -1])
    variances = np.append((hessian.diagonal() - means**2)[:-1], 0)
    pull = variances * theta
    length = max(pull @ theta, np.finfo(np.float64).tiny)
    flattening = (theta @ hessian @ theta - (means @ theta) ** 2) / length - 1 if pull.any() else 0
    left = np.column_stack([means, flattening * pull / length])
    right = np.column_stack([means, pull])

    # One product turns correlated columns away, before any factorisation.
    spread = np.sqrt(len(theta) / (_EFFECTIVE_SHARE * n_rows))
    probe = np.append(np.random.default_rng(0).standard_normal(len(theta) - 1), 0)
    probe[:-1] /= np.sqrt(variances[:-1])
    error = hessian @ probe - left @ (right.T @ probe) - variances * probe
    if not np.mean(error[:-1] ** 2 / variances[:-1]) < 2 * spread**2:
        return None

    simple = left @ right.T
    simple[np.diag_indices_from(simple)] += variances
    lower, upper = (1 - spread) ** 2 / _SLACK, (1 + spread) ** 2 * _SLACK
    is_noise = _is_positive(hessian - lower * simple) and _is_positive(upper * simple - hessian)
    return simple if is_noise else None


def _is_positive(matrix: np.ndarray) -> bool:
    _, failed = scipy.linalg.lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    return not failed
