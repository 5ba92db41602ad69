"""DINOv2-small on ONNX Runtime, built straight from its published weights.

Each block is a graph of its own, so a caller pays only for the depth that it needs. Any subset of a
picture's patches can be run, so it pays only for the patches that it needs, too.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import cv2
import numpy as np

PATCH, WIDTH, HEADS, BLOCKS = 14, 384, 6, 12
MEAN, SPREAD = 255 * np.array([0.485, 0.456, 0.406]), 255 * np.array([0.229, 0.224, 0.225])
Weights = Mapping[str, np.ndarray]


class Backbone:
    def __init__(self, weights: Weights, quantised: bool = True) -> None:
        self.weights, self.quantised = weights, quantised
        self._sessions: dict[int, Any] = {}
        filters = (
            weights["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0) / SPREAD[:, None]
        )
        self._filters = filters.reshape(-1, WIDTH).astype(np.float32)
        bias = weights["embeddings.patch_embeddings.projection.bias"] - MEAN @ filters.sum((0, 1))
        table = weights["embeddings.position_embeddings"][0]
        self._table = (table[1:] + bias).reshape(37, 37, WIDTH).astype(np.float32)
        self._first = weights["embeddings.cls_token"][0] + table[:1]

    def _positions(self, rows: int, columns: int) -> np.ndarray:
        side = max(rows, columns)
        cubic = cv2.resize(np.eye(37, dtype=np.float32), (37, side), interpolation=cv2.INTER_CUBIC)
        down, across = (cubic[(side - count) // 2 :][:count] for count in (rows, columns))
        return down @ (across @ self._table).reshape(37, -1)

    def embed(self, pixels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The class token, then a token for each true cell of `wanted`, the picture's grid of patches.

        The picture is placed in the middle of a square, as the network saw squares in training.
        """
        rows, columns = wanted.shape
        patches = pixels.reshape(rows, PATCH, columns, 3 * PATCH).swapaxes(1, 2)[wanted]
        positions = self._positions(rows, columns).reshape(rows, columns, WIDTH)[wanted]
        return np.vstack(
            [self._first, patches.reshape(len(patches), -1).astype(np.float32) @ self._filters + positions]
        )

    def blocks(self, pixels: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
        """The tokens after each block in turn. Stop when deep enough."""
        tokens = self.embed(pixels, wanted)[None]
        for block in range(BLOCKS):
            if block not in self._sessions:
                self._sessions[block] = _session(block_graph(self.weights, block, self.quantised))
            (tokens,) = self._sessions[block].run(None, {"tokens": tokens})
            yield tokens[0]

    def tokens(self, pixels: np.ndarray, wanted: np.ndarray, depths: Sequence[int]) -> np.ndarray:
        """(wanted patch, feature): the tokens after each of `depths` blocks, normalised, side by side."""
        outputs = list(islice(self.blocks(pixels, wanted), max(depths)))
        return np.hstack([_normalised(outputs[depth - 1][1:]) for depth in depths])


def _normalised(tokens: np.ndarray) -> np.ndarray:
    centred = tokens - tokens.mean(1, keepdims=True)
    return centred / np.sqrt(np.einsum("nd,nd->n", centred, centred) / np.float32(WIDTH))[:, None]


def _session(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = options.enable_mem_pattern = (
        False  # twelve arenas would each keep their peak
    )
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def block_graph(weights: Weights, block: int, quantised: bool) -> bytes:
    """One transformer block. The gains of its norms and layer scales are folded into the matrices."""
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants = [], []

    def get(name: str) -> np.ndarray:
        return weights[f"encoder.layer.{block}.{name}"]

    def node(kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else f"c{len(nodes)}_{k}" for k, value in enumerate(inputs)]
        constants.extend(
            numpy_helper.from_array(v, n) for v, n in zip(inputs, names, strict=True) if v is not n
        )
        nodes.append(helper.make_node(kind, names, [f"t{len(nodes)}"], domain=domain, **attributes))
        return nodes[-1].output[0]

    def linear(x: str, matrix: np.ndarray, bias: np.ndarray) -> str:
        if not quantised:
            return node("Add", node("MatMul", x, matrix.T), bias)
        # Seven bits, since eight can saturate on x86 without VNNI and give other grades there.
        step = np.abs(matrix).max(1) / 63
        levels = np.rint(matrix.T / step).astype(np.int8)
        return node("DynamicQuantizeMatMul", x, levels, step, "", bias, domain="com.microsoft")

    def after_norm(x: str, norm: str, *layers: str) -> list[str]:
        plain = node("LayerNormalization", x, np.ones(WIDTH, np.float32), epsilon=1e-6)
        gain, shift = get(f"{norm}.weight"), get(f"{norm}.bias")
        matrices = [get(f"{layer}.weight") for layer in layers]
        return [
            linear(plain, m * gain, get(f"{n}.bias") + m @ shift)
            for n, m in zip(layers, matrices, strict=True)
        ]

    def add_scaled(x: str, branch: str, layer: str, scale: str) -> str:
        gain = get(f"{scale}.lambda1")
        return node(
            "Add", x, linear(branch, get(f"{layer}.weight") * gain[:, None], get(f"{layer}.bias") * gain)
        )

    qkv = after_norm(
        "tokens", "norm1", *(f"attention.attention.{part}" for part in ("query", "key", "value"))
    )
    attended = node("MultiHeadAttention", *qkv, domain="com.microsoft", num_heads=HEADS)
    x = add_scaled("tokens", attended, "attention.output.dense", "layer_scale1")
    hidden = node("Gelu", *after_norm(x, "norm2", "mlp.fc1"), domain="com.microsoft")
    out = add_scaled(x, hidden, "mlp.fc2", "layer_scale2")
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "n", WIDTH])] for name in ("tokens", out)
    ]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, f"block{block}", *ends, constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
