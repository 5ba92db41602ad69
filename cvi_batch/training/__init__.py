"""Make a model: `draw`, `extract` and `train`."""
