"""Lei et al. 2015: dense local descriptors -> a multi-layer Fisher vector -> an SVM, for staging ultrasound."""

from cvi_batch.methods.fisher.method import Fisher

__all__ = ["Fisher"]
