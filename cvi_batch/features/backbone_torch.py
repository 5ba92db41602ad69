"""The backbone on a GPU. Photos that several threads are describing at once go through it as one batch.

It rounds as the CPU's 8-bit layers do, photo by photo, so that a grade does not depend on the device.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvi_batch.features.backbone import BLOCKS, HEADS, PATCH, WIDTH, Backbone, Weights, block_layers


@dataclass(eq=False)
class Request:
    patches: np.ndarray
    positions: np.ndarray
    depths: Sequence[int]
    tokens: np.ndarray | None = None


class TorchBackbone(Backbone):
    def __init__(self, weights: Weights, device: str) -> None:
        import torch

        super().__init__(weights)
        self.device, self._waiting, self._turn = device, list[Request](), threading.Lock()

        def moved(array: np.ndarray | None) -> Any:
            return None if array is None else torch.tensor(array, dtype=torch.float32, device=device)

        self._layers = [
            [tuple(map(moved, layer)) for layer in block_layers(weights, block, True)] for block in range(BLOCKS)
        ]
        self._embedding = moved(self._filters), moved(self._first)

    def tokens(self, pixels: np.ndarray, wanted: np.ndarray, depths: Sequence[int]) -> np.ndarray:
        self._waiting.append(request := Request(*self.inputs(pixels, wanted), depths))
        with self._turn:  # whoever gets the device takes along every like request that is waiting
            if request.tokens is None:
                batch = [other for other in list(self._waiting) if other.depths == depths]
                for other in batch:
                    self._waiting.remove(other)
                self._run(batch or [request])
        assert request.tokens is not None
        return request.tokens

    def _run(self, batch: list[Request]) -> None:
        import torch
        from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

        counts, depths = [len(request.patches) for request in batch], batch[0].depths
        patches = np.zeros((len(batch), max(counts), 3 * PATCH**2), np.uint8)
        positions = np.zeros((len(batch), max(counts), WIDTH), np.float32)
        for n, request in enumerate(batch):
            patches[n, : counts[n]], positions[n, : counts[n]] = request.patches, request.positions
        real = torch.tensor(np.arange(max(counts) + 1) <= np.array(counts)[:, None], device=self.device)

        def linear(x: Any, *layers: Any) -> list[Any]:
            scale = 1
            if layers[0][2] is not None:
                x = x * real[..., None]
                low, high = (x.amin((1, 2), keepdim=True).clamp(max=0), x.amax((1, 2), keepdim=True).clamp(min=0))
                scale = (high - low) / 255
                zero = (-low / scale).round()
                x = ((x / scale).round() + zero).clamp(0, 255) - zero
            return [
                x @ matrix + bias if step is None else x @ matrix * (scale * step) + bias
                for matrix, bias, step in layers
            ]

        with torch.inference_mode():
            filters, first = self._embedding
            x = torch.from_numpy(patches).to(self.device).float() @ filters + torch.from_numpy(positions).to(
                self.device
            )
            x, kept = torch.cat([first.expand(len(batch), 1, WIDTH), x], 1), []
            for block, (*qkv, dense, up, down) in enumerate(self._layers[: max(depths)], 1):
                heads = (
                    part.unflatten(2, (HEADS, -1)).transpose(1, 2)
                    for part in linear(layer_norm(x, [WIDTH], eps=1e-6), *qkv)
                )
                query, key, value = heads
                x = (
                    x
                    + linear(
                        scaled_dot_product_attention(query, key, value, real[:, None, None]).transpose(1, 2).flatten(2),
                        dense,
                    )[0]
                )
                x = x + linear(gelu(linear(layer_norm(x, [WIDTH], eps=1e-6), up)[0]), down)[0]
                if block in depths:
                    kept.append(layer_norm(x[:, 1:], [WIDTH], eps=0))
            tokens = torch.cat(kept, 2).cpu().numpy()
        for request, rows, count in zip(batch, tokens, counts, strict=True):
            request.tokens = rows[:count]
