"""The backbone on a GPU. Photos that several threads are describing at once go through it as one batch.

It rounds as the CPU's 8-bit layers do, photo by photo, so that a grade does not depend on the device.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvi_batch.features.backbone import BLOCKS, HEADS, PATCH, WIDTH, Backbone, Block, Layer, Weights, block_layers

type Tensor = Any  # PyTorch is an extra, so it is imported only where it is used


@dataclass(eq=False)
class Request:
    patches: np.ndarray
    positions: np.ndarray
    depths: Sequence[int]
    tokens: np.ndarray | None = None  # the answer


class TorchBackbone(Backbone):
    def __init__(self, weights: Weights, device: str) -> None:
        super().__init__(weights)
        self.device = device
        self._waiting: list[Request] = []
        self._turn = threading.Lock()
        blocks = [block_layers(weights, number, quantised=True) for number in range(BLOCKS)]
        self._blocks = [Block(*map(self._layer_on_device, block)) for block in blocks]
        self._filters_on_device = self._on_device(self._filters)
        self._class_token_on_device = self._on_device(self._class_token)

    def _on_device(self, array: np.ndarray) -> Tensor:
        import torch

        return torch.tensor(array, device=self.device).float()

    def _layer_on_device(self, layer: Layer) -> Layer:
        return Layer(*(self._on_device(array) for array in layer if array is not None))

    def tokens(self, pixels: np.ndarray, wanted: np.ndarray, depths: Sequence[int]) -> np.ndarray:
        request = Request(*self.inputs(pixels, wanted), depths)
        self._waiting.append(request)
        with self._turn:  # whoever gets the device takes along every like request that is waiting
            if request.tokens is None:
                batch = [other for other in list(self._waiting) if other.depths == depths]
                for other in batch:
                    self._waiting.remove(other)
                self._answer(batch or [request])  # the batch is empty if another thread took it and failed
        assert request.tokens is not None
        return request.tokens

    def _answer(self, batch: list[Request]) -> None:
        import torch
        from torch.nn.functional import layer_norm

        depths = batch[0].depths
        with torch.inference_mode():
            x, is_real = self._embedded(batch)
            outputs = []
            for depth, block in enumerate(self._blocks[: max(depths)], 1):
                x = _through(block, x, is_real)
                if depth in depths:
                    outputs.append(layer_norm(x[:, 1:], [WIDTH], eps=0))
            tokens = torch.cat(outputs, 2).cpu().numpy()
        for request, padded in zip(batch, tokens, strict=True):
            request.tokens = padded[: len(request.patches)]

    def _embedded(self, batch: list[Request]) -> tuple[Tensor, Tensor]:
        """(photo, token, feature), padded to the longest photo, and which tokens are not padding."""
        import torch

        counts = np.array([len(request.patches) for request in batch])
        patches = np.zeros((len(batch), counts.max(), 3 * PATCH**2), np.uint8)
        positions = np.zeros((len(batch), counts.max(), WIDTH), np.float32)
        for place, request in enumerate(batch):
            patches[place, : counts[place]] = request.patches
            positions[place, : counts[place]] = request.positions
        x = self._on_device(patches) @ self._filters_on_device + self._on_device(positions)
        x = torch.cat([self._class_token_on_device.expand(len(batch), 1, WIDTH), x], 1)
        return x, torch.tensor(np.arange(counts.max() + 1) <= counts[:, None], device=self.device)


def _through(block: Block, x: Tensor, is_real: Tensor) -> Tensor:
    from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

    projections = _linear(layer_norm(x, [WIDTH], eps=1e-6), is_real, block.query, block.key, block.value)
    query, key, value = (projection.unflatten(2, (HEADS, -1)).transpose(1, 2) for projection in projections)
    attended = scaled_dot_product_attention(query, key, value, is_real[:, None, None]).transpose(1, 2).flatten(2)
    (change,) = _linear(attended, is_real, block.attention_output)
    x = x + change
    (hidden,) = _linear(layer_norm(x, [WIDTH], eps=1e-6), is_real, block.mlp_up)
    (change,) = _linear(gelu(hidden), is_real, block.mlp_down)
    return x + change


def _linear(x: Tensor, is_real: Tensor, *layers: Layer) -> list[Tensor]:
    """Layers that share an input. For 8-bit ones it is first rounded to 256 levels, over each photo's own range."""
    if layers[0].step is None:
        return [x @ layer.matrix + layer.bias for layer in layers]
    x = x * is_real[..., None]
    low = x.amin((1, 2), keepdim=True).clamp(max=0)
    high = x.amax((1, 2), keepdim=True).clamp(min=0)
    step = (high - low) / 255
    zero = (-low / step).round()
    levels = ((x / step).round() + zero).clamp(0, 255) - zero
    return [levels @ layer.matrix * (step * layer.step) + layer.bias for layer in layers]
