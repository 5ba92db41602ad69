"""What a store, a model or a folder of results holds."""

import json
from collections import Counter
from typing import Any

from cvi_batch.errors import InputError
from cvi_batch.scoring.publish import counts, last_run
from cvi_batch.storage import files
from cvi_batch.storage.model import BUNDLED, load_model
from cvi_batch.storage.results import Results
from cvi_batch.storage.store import Store
from cvi_batch.training.extract import rater_agreement


@files.storage_errors()
def inspect(path: files.PathLike) -> dict[str, Any]:
    """A summary of a store, a model (a file or a bundled name), a folder of scores or an evaluation."""
    url = files.url_of(path)
    if path in BUNDLED or files.kind(url) == "file":
        model = load_model(path)
        about = {"kind": "model", "format_version": model.format_version, "model_id": model.model_id}
        about |= {"method": model.method.name, "settings": model.method.model_dump(mode="json")}
        return about | {"classes": list(model.classes), "trained_on": model.trained_on, "figures": model.figures}
    if files.exists(f"{url}/zarr.json"):
        return _store(Store(url))
    if (results := Results(url)).exists():
        tallies = counts(results)
        about = {
            "kind": "scores",
            "format_version": results.format_version(),
            "photos": sum(tallies["by_status"].values()),
        }
        for column in ("source", "model_id"):
            about[f"by_{column}"] = dict(
                Counter(value for table in results.current([column]) for value in table[column].to_pylist())
            )
        return about | tallies | {"parts": len(results.parts()), "last_run": last_run(results)}
    if files.exists(f"{url}/metrics.json"):
        metrics = json.loads(files.read(f"{url}/metrics.json"))
        return {"kind": "evaluation"} | {
            name: value for name, value in metrics.items() if not isinstance(value, dict | list)
        }
    raise InputError(f"{files.shown(url)} is not a store, a model, a folder of scores or an evaluation.")


def _store(store: Store) -> dict[str, Any]:
    about = {"kind": "store"} | {
        name: store.attributes.get(name) for name in ("format_version", "complete", "source", "method", "settings")
    }
    if not about["complete"]:
        return about
    layout = store.method.layout
    return about | {
        "photos": len(store.photos("image")),
        "views_of_each": store.method.view_count,
        "patients": len(set(store.photos("patient")) - {""}),
        "with_patch_labels": sum(map(bool, store.photos("annotated"))),
        "raters": rater_agreement(store),
        **{
            f"by_{name}": dict(Counter(value or "none" for value in store.photos(name)))
            for name in ("status", "reason", "label")
        },
        "scales": list(layout.scales),
        "most_patches": layout.patches,
        "features": len(layout.features),
    }
