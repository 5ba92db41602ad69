"""The default method: the CVI paper's two levels on DINOv2 tokens, for photos as patients take them."""

from cvi_batch.methods.deep_semantic.method import DeepSemantic

__all__ = ["DeepSemantic"]
