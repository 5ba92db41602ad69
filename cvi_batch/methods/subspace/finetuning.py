"""Fine-tune a timm network with a 128-unit layer, as in the foot-ulcer paper. Needs the torch extra."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from cvi_batch.errors import InputError
from cvi_batch.features.weights import turn_off_hub_telemetry
from cvi_batch.imaging.photo import Photo, resize
from cvi_batch.learning.targets import Targets
from cvi_batch.methods.subspace.linear import Head

UNITS, BATCH = 128, 16
ALIASES = {"xception": "legacy_xception.tf_in1k"}

_last_loaded: dict[tuple[str, str, bytes], Any] = {}  # building a network takes longer than describing a photo


class Example(NamedTuple):
    picture: np.ndarray
    label: str


@dataclass(frozen=True)
class FineTuned:
    network: dict[str, np.ndarray]  # PyTorch's state, up to the 128 units
    head: Head
    outputs: np.ndarray  # the names of the head's outputs, as the bytes of a JSON list

    @property
    def output_names(self) -> list[str]:
        return json.loads(self.outputs.tobytes())


@dataclass(frozen=True)
class FineTuning:
    """The `EncoderPlan` of a network that is not frozen."""

    network: str
    side: int
    epochs: tuple[int, int]
    labels: tuple[str, ...]
    device: str
    patient_share: float
    lender = None
    composes_scenes = False

    def example(self, photo: Photo, label: str) -> Example | None:
        return Example(resize(photo.pixels, (self.side, self.side)), label) if label else None

    def fit(self, examples: Sequence[Example]) -> FineTuned:
        """First the two new layers alone, then everything at a lower rate."""
        import torch

        targets = Targets(tuple(sorted({example.label for example in examples})), self.labels)
        if len(targets.classes) < 2:
            raise InputError("Fine-tuning needs labelled photos of at least two classes. Raise network_share.")
        pictures = np.array([example.picture for example in examples])
        parts = targets.parts[[targets.classes.index(example.label) for example in examples]]
        wanted = torch.tensor(parts, dtype=torch.float32, device=self.device)

        torch.manual_seed(0)
        network = _build(self.network, self.device, pretrained=True)
        head = torch.nn.Linear(UNITS, len(targets.names)).to(self.device)
        loss = _loss(wanted, exclusive=not self.labels)
        for trains_body, epochs, rate in ((False, self.epochs[0], 1e-3), (True, self.epochs[1], 1e-4)):
            network[0].requires_grad_(trains_body).eval()  # batch statistics stay fixed: these sets are small
            parameters = [*network.parameters(), *head.parameters()]
            optimiser = torch.optim.Adam([parameter for parameter in parameters if parameter.requires_grad], rate)
            for _ in range(epochs):
                for batch in torch.randperm(len(wanted)).split(BATCH):
                    optimiser.zero_grad()
                    loss(head(network(_inputs(network, pictures[batch.numpy()]))), wanted[batch]).backward()
                    optimiser.step()
        outputs = np.frombuffer(json.dumps(targets.names).encode(), np.uint8)
        return FineTuned(_state(network), Head(**_state(head)), outputs)


def units(name: str, fine_tuned: FineTuned, device: str, pictures: np.ndarray) -> np.ndarray:
    """(picture, unit)"""
    import torch

    network = _loaded(name, fine_tuned, device)
    with torch.inference_mode(), threadpool_limits(1):
        return network(_inputs(network, pictures)).cpu().numpy()


def import_timm() -> Any:
    turn_off_hub_telemetry()
    try:
        import timm
    except ImportError as error:
        raise InputError("A fine-tuned network needs cvi-batch's torch extra. network=frozen does not.") from error
    return timm


def _build(name: str, device: str, pretrained: bool) -> Any:
    timm = import_timm()
    import torch

    try:
        body = timm.create_model(ALIASES.get(name, name), pretrained=pretrained, num_classes=0)
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise InputError(f"The network '{name}' or its weights cannot be had: {error}") from error
    width = getattr(body, "head_hidden_size", body.num_features)
    return torch.nn.Sequential(body, torch.nn.Linear(width, UNITS), torch.nn.ReLU()).to(device)


def _inputs(network: Any, pictures: np.ndarray) -> Any:
    import torch

    body, new_layer, _ = network
    device = new_layer.weight.device
    mean, spread = (torch.tensor(body.pretrained_cfg[name], device=device) for name in ("mean", "std"))
    return ((torch.from_numpy(pictures).to(device) / 255 - mean) / spread).permute(0, 3, 1, 2)


def _loss(wanted: Any, exclusive: bool) -> Any:
    """Rare targets weigh more."""
    import torch

    counts = wanted.sum(0).clamp(min=1)
    if exclusive:
        return torch.nn.CrossEntropyLoss(len(wanted) / counts / len(counts))
    return torch.nn.BCEWithLogitsLoss(pos_weight=(len(wanted) - counts).clamp(min=1) / counts)


def _state(module: Any) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy() for name, value in module.state_dict().items()}


def _loaded(name: str, fine_tuned: FineTuned, device: str) -> Any:
    import torch

    key = name, device, fine_tuned.head.weight.tobytes()
    if (network := _last_loaded.get(key)) is None:
        network = _build(name, device, pretrained=False)
        network.load_state_dict({part: torch.tensor(value) for part, value in fine_tuned.network.items()})
        _last_loaded.clear()
        _last_loaded[key] = network.eval()
    return network
