"""What `describe` may need besides its settings."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from cvi_batch.errors import InputError, unknown
from cvi_batch.features.backbone import Backbone
from cvi_batch.features.weights import find_weights, load_backbone
from cvi_batch.synthetic.people import People

DEVICES = ("cpu", "cuda", "torch-cpu")  # the last runs the GPU's code without a GPU


@dataclass(frozen=True)
class Equipment:
    backbone_folder: str | None = None  # with its weights. By default they are downloaded
    device: str = "cpu"
    encoder: Any = field(default=None, repr=False)  # what the method's `EncoderPlan` has fitted
    people: People = ()  # who lend their clothes, streets and skin to training scenes

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def backbone(self) -> Backbone:
        return load_backbone(self.backbone_folder, self.device)

    def with_backbone_found(self) -> Self:
        """Downloads it if need be. Other processes on this machine can then go straight to it."""
        return replace(self, backbone_folder=str(find_weights(self.backbone_folder).parent))

    def check_device(self) -> None:
        if self.device not in DEVICES:
            raise unknown("device", self.device, DEVICES)
        if not self.on_gpu:
            return
        try:
            import torch
        except ImportError as error:
            raise InputError(f"The device {self.device} needs cvi-batch's torch extra.") from error
        if self.device == "cuda" and not torch.cuda.is_available():
            raise InputError("The device cuda was asked for, but PyTorch finds no CUDA GPU on this machine.")
