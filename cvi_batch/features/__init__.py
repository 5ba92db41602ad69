"""Features that several methods share. Boxes are rows of (left, top, right, bottom) in pixels."""
