"""From a user's data and options to fitted models."""
