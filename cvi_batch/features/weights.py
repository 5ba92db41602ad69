"""The backbone's weights: from a folder that the user names, or once from Hugging Face. Run it to fetch them."""

import os
import sys
import threading
from functools import cache
from hashlib import file_digest
from pathlib import Path

import safetensors.numpy

from cvi_batch.errors import InputError
from cvi_batch.features.backbone import Backbone
from cvi_batch.features.backbone_torch import TorchBackbone

REPOSITORY, FILE = "facebook/dinov2-small", "model.safetensors"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
VARIABLE = "CVI_BATCH_BACKBONE"
ADVICE = (
    f"Download https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE} into a folder, and name that "
    f"folder with --backbone or {VARIABLE}. Or use --model cvi-semantic (--method semantic), which needs none."
)


_loading = threading.Lock()


def turn_off_hub_telemetry() -> None:
    """The hub's client reads this when it is imported. By default it also tells the hub what else is installed."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def _from_the_hub() -> Path:
    turn_off_hub_telemetry()
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # The cache is asked first, since `hf_hub_download` can call the hub even when it has the file.
    cached = try_to_load_from_cache(REPOSITORY, FILE, revision=REVISION)
    return Path(cached if isinstance(cached, str) else hf_hub_download(REPOSITORY, FILE, revision=REVISION))


def find_weights(folder: str | None) -> Path:
    """The file, checked to be the right one."""
    try:
        folder = folder or os.environ.get(VARIABLE)
        path = Path(folder).expanduser() / FILE if folder else _from_the_hub()
        with path.open("rb") as file:
            checksum = file_digest(file, "sha256").hexdigest()
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise InputError(f"The backbone's weights cannot be had ({error}). {ADVICE}") from error
    if checksum != SHA256:
        raise InputError(f"{path} is damaged, or holds other weights: its SHA-256 is wrong. {ADVICE}")
    return path


def load_backbone(folder: str | None = None, device: str = "cpu") -> Backbone:
    """One for each process, however many threads ask at once."""
    with _loading:
        return _loaded(folder, device)


@cache
def _loaded(folder: str | None, device: str) -> Backbone:
    weights = safetensors.numpy.load_file(find_weights(folder))
    return Backbone(weights) if device == "cpu" else TorchBackbone(weights, device.removeprefix("torch-"))


if __name__ == "__main__":
    try:
        print(f"The backbone is at {find_weights(None)}.")
    except InputError as problem:
        sys.exit(str(problem))
