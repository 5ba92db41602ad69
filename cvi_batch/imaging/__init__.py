"""Pixels: decoding, colour, leg masks, the patch grid, drawn legs."""
