"""The backbone on a GPU, one picture at a time, so that a grade does not depend on which photos came with it.

It rounds as the CPU's 8-bit layers do. That takes hundreds of small kernels, which Python would take longer to launch
than the GPU to run. So a pass is recorded as a CUDA graph, once for each of a few lengths, and then replayed.
"""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from cvi_batch.features.backbone import BLOCKS, HEADS, WIDTH, Backbone, Block, Layer, Weights, block_layers

type Tensor = Any  # PyTorch is an extra, so it is imported only where it is used
type Pass = Callable[..., Tensor]  # from the arrays of `Padded`, as tensors, to tokens
LENGTH_STEP = 64  # tokens. Each multiple that is met costs a recording


class Padded(NamedTuple):
    """Filled up with copies of the last patch. No token attends to them, and copies widen no range of rounding."""

    patches: np.ndarray
    positions: np.ndarray
    is_real: np.ndarray  # for each token, of which the first is the class token


class TorchBackbone(Backbone):
    def __init__(self, weights: Weights, device: str) -> None:
        super().__init__(weights)
        self.device = device
        self._turn = threading.Lock()  # a recording has one set of buffers
        self._recordings: dict[tuple[int, tuple[int, ...]], Recording] = {}  # by length and depths
        layers = (block_layers(weights, block, quantised=True) for block in range(BLOCKS))
        self._blocks = [Block(*map(self._layer_on_device, block)) for block in layers]
        self._filters_on_device = self._on_device(self._filters)
        self._class_token_on_device = self._on_device(self._class_token)

    def _on_device(self, array: np.ndarray) -> Tensor:
        import torch

        return torch.tensor(array, device=self.device)

    def _layer_on_device(self, layer: Layer) -> Layer:
        matrix, bias = self._on_device(layer.matrix), self._on_device(layer.bias)
        if layer.step is None:
            return Layer(matrix, bias)
        return Layer(matrix.half() if matrix.is_cuda else matrix.float(), bias, self._on_device(layer.step))

    def tokens(self, pixels: np.ndarray, wanted: np.ndarray, depths: Sequence[int]) -> np.ndarray:
        import torch

        patches, positions = self.inputs(pixels, wanted)
        inputs = [torch.from_numpy(array) for array in _padded(patches, positions)]
        with self._turn, torch.inference_mode():
            return self._pass_for(inputs, tuple(depths))(*inputs)[: len(patches)].cpu().numpy()

    def _pass_for(self, inputs: Sequence[Tensor], depths: tuple[int, ...]) -> Pass:
        forward = partial(self._forward, depths)
        if self.device == "cpu":
            return forward
        key = len(inputs[0]), depths
        if key not in self._recordings:
            self._recordings[key] = Recording(forward, [tensor.to(self.device) for tensor in inputs])
        return self._recordings[key].replay

    def _forward(self, depths: Sequence[int], patches: Tensor, positions: Tensor, is_real: Tensor) -> Tensor:
        import torch
        from torch.nn.functional import layer_norm

        x = torch.cat([self._class_token_on_device, patches.float() @ self._filters_on_device + positions])
        attention_bias = torch.where(is_real, 0.0, -torch.inf)[None]
        after = {}
        for depth, block in enumerate(self._blocks[: max(depths)], 1):
            x = after[depth] = _through(block, x, attention_bias)
        return torch.hstack([layer_norm(after[depth][1:], [WIDTH], eps=0) for depth in depths])


class Recording:
    """A pass as a CUDA graph. It reads and writes the same memory each time, so a replay overwrites the last result."""

    def __init__(self, forward: Pass, inputs: Sequence[Tensor]) -> None:
        import torch

        self._inputs = inputs
        self._graph = torch.cuda.CUDAGraph()
        self._done = torch.cuda.Event(blocking=True)  # other waits spin, on a core that could be decoding
        forward(*inputs)  # libraries set themselves up on first use, which cannot be recorded
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._output = forward(*inputs)

    def replay(self, *inputs: Tensor) -> Tensor:
        for buffer, tensor in zip(self._inputs, inputs, strict=True):
            buffer.copy_(tensor, non_blocking=True)
        self._graph.replay()
        self._done.record()
        self._done.synchronize()
        return self._output


def _padded(patches: np.ndarray, positions: np.ndarray) -> Padded:
    tokens = 1 + len(patches)
    length = ceil(tokens / LENGTH_STEP) * LENGTH_STEP
    rows = np.minimum(np.arange(length - 1), len(patches) - 1)
    return Padded(patches[rows], positions[rows], np.arange(length) < tokens)


def _through(block: Block, x: Tensor, attention_bias: Tensor) -> Tensor:
    """`x` is (token, feature)."""
    from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

    projections = _linear(layer_norm(x, [WIDTH], eps=1e-6), block.query_key_value)
    query, key, value = projections.view(1, len(x), 3, HEADS, -1).permute(2, 0, 3, 1, 4)  # each (1, head, token, -1)
    attended = scaled_dot_product_attention(query, key, value, attention_bias).transpose(1, 2).reshape(x.shape)
    x = x + _linear(attended, block.attention_output)
    hidden = _linear(layer_norm(x, [WIDTH], eps=1e-6), block.mlp_up)
    return x + _linear(gelu(hidden, approximate="tanh"), block.mlp_down)


def _linear(x: Tensor, layer: Layer) -> Tensor:
    """For an 8-bit layer, `x` is first rounded to 256 levels over its range, which always spans zero."""
    import torch

    if layer.step is None:
        return torch.addmm(layer.bias, x, layer.matrix)
    low, high = x.aminmax()
    step = (high - low) / 255
    return torch.addcmul(layer.bias, _whole_product((x / step).round(), layer.matrix), step * layer.step)


def _whole_product(levels: Tensor, matrix: Tensor) -> Tensor:
    """Whole numbers this small are exact in 16 bits, which a GPU multiplies much faster. The sums need all 32."""
    import torch

    return torch.mm(levels.half(), matrix, out_dtype=torch.float32) if matrix.is_cuda else levels @ matrix
