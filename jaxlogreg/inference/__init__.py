"""Standard errors, tests and intervals, as further sums over the rows of a fit."""
