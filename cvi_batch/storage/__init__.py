"""What we write: stores, model files and folders of scores."""
