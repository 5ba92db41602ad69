"""Qiu et al., ImageCLEF 2005: low-resolution pixel maps and blobs -> an RBF SVM, for annotating radiographs."""

from cvi_batch.methods.lrpm.method import Lrpm

__all__ = ["Lrpm"]
