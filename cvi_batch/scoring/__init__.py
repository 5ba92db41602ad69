"""Grade photos with a finished model: `score`, `explain` and `forget`."""
