"""`jaxlogreg demo`: the library's main calls, on the breast cancer data in scikit-learn."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import jaxlogreg as jl
from jaxlogreg.cli.printing import print_metrics


def run(settings: Mapping[str, Any]) -> int:
    data = load_breast_cancer()
    labels = data.target_names[data.target]
    X, X_test, y, y_test = train_test_split(data.data, labels, stratify=labels, random_state=0)
    Z, mean, scale = jl.standardize(X)
    model = jl.fit(Z, y, positive="malignant", **settings)
    print("Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian (UCI)")
    print(f"{len(y)} training rows, {X.shape[1]} columns. {model.message}\n")

    # Away from the optimum, where the gradient is not zero.
    start = jl.Params(np.random.default_rng(0).uniform(-0.5, 0.5, X.shape[1]), 0.0)
    check = jl.check_gradient(start, Z, y == model.positive)
    print(check, end="\n\n")

    print("Largest coefficients, for one standard deviation:")
    for column in np.argsort(-np.abs(model.params.weights))[:5]:
        print(f"  {data.feature_names[column]:<24} {model.params.weights[column]:+.3f}")
    print()
    metrics = model.evaluate((X_test - mean) / scale, y_test)
    print_metrics(metrics, f"{len(y_test)} held-out rows")
    return 0 if check.ok else 1
