"""The scikit-learn estimators, over the same code as `fit`."""
