"""Florea et al. 2006: block textures -> cluster symbols -> nearest neighbours, for telling modalities apart."""

from cvi_batch.methods.symbolic.method import Symbolic

__all__ = ["Symbolic"]
