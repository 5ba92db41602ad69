"""Shi et al. 2018: hand-made patch features -> concepts at three scales -> concept occurrence -> severity."""

from cvi_batch.methods.semantic.method import Semantic

__all__ = ["Semantic"]
