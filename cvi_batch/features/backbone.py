"""DINOv2-small on ONNX Runtime, built straight from its published weights.

Each block is a graph of its own, so a caller pays only for the depth that it needs. Any subset of a
picture's patches can be run, so it pays only for the patches that it needs, too.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

import cv2
import numpy as np

PATCH, WIDTH, HEADS, BLOCKS = 14, 384, 6, 12
MEAN, SPREAD = 255 * np.array([0.485, 0.456, 0.406]), 255 * np.array([0.229, 0.224, 0.225])
Layer = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # matrix, bias, and for 8 bits each column's step
Weights = Mapping[str, np.ndarray]


class Backbone:
    def __init__(self, weights: Weights, quantised: bool = True) -> None:
        self.weights, self.quantised = weights, quantised
        self._sessions: dict[int, Any] = {}
        filters = weights["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0) / SPREAD[:, None]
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

    def inputs(self, pixels: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pixels and position embedding of each true cell of `wanted`, the picture's grid of patches.

        The picture is placed in the middle of a square, as the network saw squares in training.
        """
        rows, columns = wanted.shape
        patches = pixels.reshape(rows, PATCH, columns, 3 * PATCH).swapaxes(1, 2)[wanted]
        return patches.reshape(len(patches), -1), self._positions(rows, columns).reshape(rows, columns, WIDTH)[wanted]

    def embed(self, pixels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The class token, then a token for each wanted patch."""
        patches, positions = self.inputs(pixels, wanted)
        positions += patches.astype(np.float32) @ self._filters
        return np.vstack([self._first, positions])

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


@cache
def _share_one_arena() -> None:
    """Twelve arenas would each keep their own peak, and each come to the processor's cache cold."""
    import onnxruntime as ort

    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    with suppress(Exception):  # the user's program has registered its own, which will do
        ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))


def _session(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every count of tokens
    options.add_session_config_entry("session.use_env_allocators", "1")
    _share_one_arena()
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def block_layers(weights: Weights, block: int, quantised: bool) -> list[Layer]:
    """Query, key, value, attention output and the two MLP layers, with norm gains and layer scales folded in."""

    def get(name: str) -> np.ndarray:
        return weights[f"encoder.layer.{block}.{name}"]

    def layer(name: str, norm: str = "", scale: str = "") -> Layer:
        matrix, bias = get(f"{name}.weight"), get(f"{name}.bias")
        if norm:
            matrix, bias = matrix * get(f"{norm}.weight"), bias + matrix @ get(f"{norm}.bias")
        else:
            matrix, bias = matrix * get(f"{scale}.lambda1")[:, None], bias * get(f"{scale}.lambda1")
        # In the first block, 8 bits in the MLP would double the error that reaches the features.
        if not quantised or (block == 0 and name.startswith("mlp")):
            return matrix.T, bias, None
        # Seven bits, since eight can saturate on x86 without VNNI and give other grades there.
        step = np.abs(matrix).max(1) / 63
        return np.rint(matrix.T / step).astype(np.int8), bias, step

    return [
        *(layer(f"attention.attention.{part}", norm="norm1") for part in ("query", "key", "value")),
        layer("attention.output.dense", scale="layer_scale1"),
        layer("mlp.fc1", norm="norm2"),
        layer("mlp.fc2", scale="layer_scale2"),
    ]


def block_graph(weights: Weights, block: int, quantised: bool) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: list[Any] = []

    def node(kind: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else f"c{len(nodes)}_{k}" for k, value in enumerate(inputs)]
        constants.extend(numpy_helper.from_array(v, n) for v, n in zip(inputs, names, strict=True) if v is not n)
        nodes.append(helper.make_node(kind, names, [f"t{len(nodes)}"], domain=domain, **attributes))
        return nodes[-1].output[0]

    def linear(x: str, layer: Layer) -> str:
        matrix, bias, step = layer
        if step is None:
            return node("Add", node("MatMul", x, matrix), bias)
        return node("DynamicQuantizeMatMul", x, matrix, step, "", bias, domain="com.microsoft")

    def normalised(x: str) -> str:
        return node("LayerNormalization", x, np.ones(WIDTH, np.float32), epsilon=1e-6)

    *qkv, dense, up, down = block_layers(weights, block, quantised)
    x = normalised("tokens")
    attended = node("MultiHeadAttention", *(linear(x, part) for part in qkv), domain="com.microsoft", num_heads=HEADS)
    x = node("Add", "tokens", linear(attended, dense))
    out = node("Add", x, linear(node("Gelu", linear(normalised(x), up), domain="com.microsoft"), down))
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "n", WIDTH])] for name in ("tokens", out)]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, f"block{block}", ends[0], ends[1], constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
