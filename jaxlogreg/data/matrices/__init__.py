"""Storage formats of the feature matrix."""
