"""DINOv2-small on ONNX Runtime, built straight from its published weights.

Each block is a graph of its own, so a caller pays only for the depth that it needs. Any subset of a
picture's patches can be run, so it pays only for the patches that it needs, too.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np

PATCH, WIDTH, HEADS, BLOCKS = 14, 384, 6, 12
MEAN, SPREAD = 255 * np.array([0.485, 0.456, 0.406]), 255 * np.array([0.229, 0.224, 0.225])
TRAINED_GRID = 37  # patches along each side of the pictures that the network was trained on
RUNTIME_OWN = "com.microsoft"  # the domain of the operators that only ONNX Runtime has
type Weights = Mapping[str, np.ndarray]


class Layer(NamedTuple):
    """x @ matrix + bias. A matrix of 8-bit integers counts in a `step` for each column."""

    matrix: Any
    bias: Any
    step: Any = None


class Block(NamedTuple):
    query_key_value: Layer
    attention_output: Layer
    mlp_up: Layer
    mlp_down: Layer


class Backbone:
    def __init__(self, weights: Weights, quantised: bool = True) -> None:
        self.weights, self.quantised = weights, quantised
        self._sessions: dict[int, Any] = {}
        # The pixels' standardising is folded into the first layer, and its bias into the position embeddings.
        filters = weights["embeddings.patch_embeddings.projection.weight"].transpose(2, 3, 1, 0) / SPREAD[:, None]
        self._filters = filters.reshape(-1, WIDTH).astype(np.float32)
        bias = weights["embeddings.patch_embeddings.projection.bias"] - MEAN @ filters.sum((0, 1))
        table = weights["embeddings.position_embeddings"][0]
        self._table = (table[1:] + bias).reshape(TRAINED_GRID, TRAINED_GRID, WIDTH).astype(np.float32)
        self._class_token = weights["embeddings.cls_token"][0] + table[:1]

    def _positions(self, rows: int, columns: int) -> np.ndarray:
        """The table of position embeddings, resized to a square and cut down to its middle rows and columns."""
        side = max(rows, columns)
        identity = np.eye(TRAINED_GRID, dtype=np.float32)
        resizing = cv2.resize(identity, (TRAINED_GRID, side), interpolation=cv2.INTER_CUBIC)  # of one axis
        down = resizing[(side - rows) // 2 :][:rows]
        across = resizing[(side - columns) // 2 :][:columns]
        return down @ (across @ self._table).reshape(TRAINED_GRID, -1)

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
        return np.vstack([self._class_token, positions])

    def _sessions_to(self, depth: int) -> list[Any]:
        """Those that are missing are made two at a time, since a process's first photo waits for them."""
        if missing := [block for block in range(depth) if block not in self._sessions]:
            _share_one_arena()
            with ThreadPoolExecutor(2) as pool:
                sessions = pool.map(lambda block: _session(block_graph(self.weights, block, self.quantised)), missing)
                self._sessions |= zip(missing, sessions, strict=True)
        return [self._sessions[block] for block in range(depth)]

    def blocks(self, pixels: np.ndarray, wanted: np.ndarray, depth: int = BLOCKS) -> Iterator[np.ndarray]:
        """The tokens after each of so many blocks."""
        tokens = self.embed(pixels, wanted)[None]
        for session in self._sessions_to(depth):
            (tokens,) = session.run(None, {"tokens": tokens})
            yield tokens[0]

    def tokens(self, pixels: np.ndarray, wanted: np.ndarray, depths: Sequence[int]) -> np.ndarray:
        """(wanted patch, feature): the tokens after each of `depths` blocks, normalised, side by side."""
        outputs = list(self.blocks(pixels, wanted, max(depths)))
        return np.hstack([_normalised(outputs[depth - 1][1:]) for depth in depths])


def _normalised(tokens: np.ndarray) -> np.ndarray:
    centred = tokens - tokens.mean(1, keepdims=True)
    return centred / np.sqrt(np.einsum("nd,nd->n", centred, centred) / np.float32(WIDTH))[:, None]


def _runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # by default it reports its use, and the machine, to Microsoft
    import onnxruntime

    return onnxruntime


@cache
def _share_one_arena() -> None:
    """Twelve arenas would each keep their own peak, and each come to the processor's cache cold."""
    ort = _runtime()
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    with suppress(Exception):  # the user's program has registered its own, which will do
        ort.create_and_register_allocator(memory, ort.OrtArenaCfg({}))


def _session(graph: bytes) -> Any:
    onnxruntime = _runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a plan for every count of tokens
    options.add_session_config_entry("session.use_env_allocators", "1")
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def block_layers(weights: Weights, block: int, quantised: bool) -> Block:
    """Each layer has the norm before it, or the scale after it, folded in."""

    def get(name: str) -> np.ndarray:
        return weights[f"encoder.layer.{block}.{name}"]

    def after_norm(norm: str, *side_by_side: str) -> Layer:
        matrix = np.vstack([get(f"{name}.weight") for name in side_by_side])
        bias = np.hstack([get(f"{name}.bias") for name in side_by_side])
        return Layer((matrix * get(f"{norm}.weight")).T, bias + matrix @ get(f"{norm}.bias"))

    def before_scale(name: str, scale: str) -> Layer:
        factors = get(f"{scale}.lambda1")
        return Layer(get(f"{name}.weight").T * factors, get(f"{name}.bias") * factors)

    projections = (f"attention.attention.{name}" for name in ("query", "key", "value"))
    attention = [after_norm("norm1", *projections), before_scale("attention.output.dense", "layer_scale1")]
    mlp = [after_norm("norm2", "mlp.fc1"), before_scale("mlp.fc2", "layer_scale2")]
    if quantised:
        attention = list(map(_in_seven_bits, attention))
    if quantised and block > 0:  # rounding the first MLP would add a fifth or more to the features' error
        mlp = list(map(_in_seven_bits, mlp))
    return Block(*attention, *mlp)


def _in_seven_bits(layer: Layer) -> Layer:
    """Eight can saturate on x86 without VNNI, and would give other grades there."""
    step = np.abs(layer.matrix).max(0) / 63
    return Layer(np.rint(layer.matrix / step).astype(np.int8), layer.bias, step)


def block_graph(weights: Weights, block: int, quantised: bool) -> bytes:
    """One transformer block as an ONNX model, from "tokens" to tokens."""
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []
    constants: list[Any] = []

    def name_of(value: str | np.ndarray) -> str:
        if isinstance(value, str):
            return value
        constants.append(numpy_helper.from_array(value, f"constant{len(constants)}"))
        return constants[-1].name

    def node(kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        output = f"output{len(nodes)}"
        nodes.append(helper.make_node(kind, [name_of(value) for value in inputs], [output], **attributes))
        return output

    def linear(x: str, layer: Layer) -> str:
        if layer.step is None:
            return node("Add", node("MatMul", x, layer.matrix), layer.bias)
        return node("DynamicQuantizeMatMul", x, layer.matrix, layer.step, "", layer.bias, domain=RUNTIME_OWN)

    def normalised(x: str) -> str:
        return node("LayerNormalization", x, np.ones(WIDTH, np.float32), epsilon=1e-6)

    def attention(x: str, layer: Layer) -> str:
        if layer.step is None:
            return node("Attention", x, layer.matrix, layer.bias, domain=RUNTIME_OWN, num_heads=HEADS)
        nodes.append(helper.make_node("DynamicQuantizeLinear", [x], ["levels", "step", "zero"]))
        inputs = "levels", layer.matrix, layer.bias, "step", layer.step, "", "zero"
        return node("QAttention", *inputs, domain=RUNTIME_OWN, num_heads=HEADS)

    def tokens_named(name: str) -> list[Any]:
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "n", WIDTH])]

    layers = block_layers(weights, block, quantised)
    attended = attention(normalised("tokens"), layers.query_key_value)
    x = node("Add", "tokens", linear(attended, layers.attention_output))
    # This is GELU by tanh. It is quicker, and its error is a fiftieth of rounding's.
    hidden = node("FastGelu", linear(normalised(x), layers.mlp_up), domain=RUNTIME_OWN)
    x = node("Add", x, linear(hidden, layers.mlp_down))

    graph = helper.make_graph(nodes, f"block{block}", tokens_named("tokens"), tokens_named(x), constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(RUNTIME_OWN, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
