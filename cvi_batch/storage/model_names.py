"""What the models that have scored a folder are called. Its rows have only their ids."""

import json
from contextlib import suppress

from cvi_batch.errors import Damaged
from cvi_batch.storage import files


def model_names(folder: str) -> dict[str, str]:
    """By id. Earlier releases noted none, and nothing depends on them, so a lost file is no error."""
    with suppress(FileNotFoundError, Damaged):
        return files.read_json(f"{folder}/models.json")
    return {}


def note_model(folder: str, model_id: str, name: str) -> None:
    names = model_names(folder)
    if names.get(model_id) != name:
        files.write(f"{folder}/models.json", json.dumps(names | {model_id: name}, indent=2))
