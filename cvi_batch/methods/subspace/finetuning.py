"""Fine-tune a timm network with a 128-unit layer, as in the foot-ulcer paper. Needs the torch extra."""

from typing import Any

import numpy as np

from cvi_batch.errors import InputError
from cvi_batch.learning.arrays import Arrays

UNITS, BATCH = 128, 16
ALIASES = {"xception": "legacy_xception.tf_in1k"}


def check_installed() -> None:
    try:
        import timm  # noqa: F401
    except ImportError as error:
        raise InputError("A fine-tuned network needs cvi-batch's torch extra. network=frozen does not.") from error


def _build(name: str, pretrained: bool, device: str) -> Any:
    import timm
    import torch

    try:
        body = timm.create_model(ALIASES.get(name, name), pretrained=pretrained, num_classes=0)
    except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
        raise InputError(f"The network '{name}' or its weights cannot be had: {error}") from error
    width = getattr(body, "head_hidden_size", body.num_features)
    return torch.nn.Sequential(body, torch.nn.Linear(width, UNITS), torch.nn.ReLU()).to(device)


def _inputs(network: Any, pictures: np.ndarray) -> Any:
    import torch

    device, recipe = network[1].weight.device, network[0].pretrained_cfg
    mean, spread = (torch.tensor(recipe[name], device=device) for name in ("mean", "std"))
    return ((torch.from_numpy(pictures).to(device) / 255 - mean) / spread).permute(0, 3, 1, 2)


def finetune(
    name: str, pictures: np.ndarray, targets: np.ndarray, exclusive: bool, epochs: tuple[int, int], device: str
) -> Arrays:
    """First the two new layers alone, then everything at a lower rate. Rare targets weigh more."""
    import torch

    torch.manual_seed(0)
    network, head = _build(name, True, device), torch.nn.Linear(UNITS, targets.shape[1]).to(device)
    wanted = torch.tensor(targets, dtype=torch.float32, device=device)
    counts = wanted.sum(0).clamp(min=1)
    if exclusive:
        loss: Any = torch.nn.CrossEntropyLoss(len(wanted) / counts / len(counts))
    else:
        loss = torch.nn.BCEWithLogitsLoss(pos_weight=(len(wanted) - counts).clamp(min=1) / counts)
    for whole, (count, rate) in enumerate(zip(epochs, (1e-3, 1e-4), strict=True)):
        network[0].requires_grad_(bool(whole)).eval()  # batch statistics stay fixed: these sets are small
        optimiser = torch.optim.Adam([p for p in (*network.parameters(), *head.parameters()) if p.requires_grad], rate)
        for batch in (batch for _ in range(count) for batch in torch.randperm(len(wanted)).split(BATCH)):
            optimiser.zero_grad()
            loss(head(network(_inputs(network, pictures[batch.numpy()]))), wanted[batch]).backward()
            optimiser.step()
    return {
        part: {key: value.cpu().numpy() for key, value in module.state_dict().items()}
        for part, module in (("network", network), ("head", head))
    }


def load_network(name: str, weights: Arrays, device: str) -> Any:
    import torch

    network = _build(name, False, device)
    network.load_state_dict({key: torch.tensor(value) for key, value in weights.items()})
    return network.eval()


def units(network: Any, pictures: np.ndarray) -> np.ndarray:
    import torch

    with torch.inference_mode():
        return network(_inputs(network, pictures)).cpu().numpy()
