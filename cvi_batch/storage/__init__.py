"""Sources, labels, the feature store, results and the model file."""
