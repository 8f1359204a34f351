"""From labelled records to a model. Each family has a module with a `fit` function."""
