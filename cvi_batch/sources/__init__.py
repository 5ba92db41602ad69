"""What comes in: folders, archives, manifests and annotations, and the reading of their photos."""
