"""Alavi 2021: deep features of an image set -> a subspace -> distances to unlabelled images -> a multi-label forest."""

from cvi_batch.methods.subspace.method import Subspace

__all__ = ["Subspace"]
