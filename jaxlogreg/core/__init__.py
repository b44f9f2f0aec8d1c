"""Pure functions: the formulas of logistic regression."""
