"""Patch features, one file per family. Boxes are rows of (left, top, right, bottom) in pixels."""
