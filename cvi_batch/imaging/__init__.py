"""Pixels: decoding, resizing, leg masks, the patch grid and the quality of a photo."""
