"""What a store, a model or a folder of results holds."""

from collections import Counter
from typing import Any

from cvi_batch.errors import InputError
from cvi_batch.methods.abilities import view_count
from cvi_batch.scoring.publish import counts
from cvi_batch.storage import files
from cvi_batch.storage.model import BUNDLED, Model, load_model
from cvi_batch.storage.results import Results
from cvi_batch.storage.store import Store, is_store
from cvi_batch.training.raters import overall_agreement


@files.storage_errors()
def inspect(path: files.PathLike) -> dict[str, Any]:
    """A summary of what is at a path, with its `kind`.

    Parameters
    ----------
    path
        A store, a model file, a bundled model's name, a folder of scores or an evaluation.

    Examples
    --------
    >>> about = cvi_batch.inspect("features.zarr")
    >>> about["kind"], about["by_label"]
    ('store', {'mild': 8, 'moderate': 4, 'severe': 8})
    """
    url = files.url_of(path)
    if path in BUNDLED or files.kind(url) == "file":
        return _model(load_model(path))
    if is_store(url):
        return _store(Store(url))
    if Results(url).exists():
        return _scores(Results(url))
    if files.exists(f"{url}/metrics.json"):
        return _evaluation(files.read_json(f"{url}/metrics.json"))
    raise InputError(f"{files.shown(url)} is not a store, a model, a folder of scores or an evaluation.")


def _model(model: Model) -> dict[str, Any]:
    return {
        "kind": "model",
        "format_version": model.format_version,
        "model_id": model.model_id,
        "method": model.method.name,
        "settings": model.method.model_dump(mode="json"),
        "classes": list(model.classes),
        "trained_on": model.trained_on,
        "base": model.taught_on[-1]["base"] if model.taught_on else None,
        "taught_on": model.taught_on,
        "triage": model.grades_severity and not model.shortcomings,
        "figures": model.figures,
    }


def _store(store: Store) -> dict[str, Any]:
    about: dict[str, Any] = {"kind": "store"}
    about |= {
        name: store.attributes.get(name) for name in ("format_version", "complete", "source", "method", "settings")
    }
    if not about["complete"]:
        return about
    photos = store.photos
    about |= {
        "photos": photos.sizes["image"],
        "views_of_each": view_count(store.method),
        "patients": len(set(store.patients) - {None}),
        "with_patch_labels": int((photos.annotated.values != "").sum()),
        "raters": overall_agreement(photos.agreement.values),
    }
    for name in ("status", "reason", "label"):
        about[f"by_{name}"] = dict(Counter(value or "none" for value in photos[name].values))
    return about | {
        "scales": photos.scale.values.tolist(),
        "most_patches": photos.sizes["patch"],
        "features": photos.sizes["feature"],
    }


def _scores(results: Results) -> dict[str, Any]:
    tallies = counts(results)
    about = {"kind": "scores", "format_version": results.format_version(), "photos": sum(tallies["by_status"].values())}
    for column in ("source", "model_id"):
        values = (value for table in results.current([column]) for value in table[column].to_pylist())
        about[f"by_{column}"] = dict(Counter(values))
    return about | tallies | {"parts": len(results.parts()), "last_run": results.last_run()}


def _evaluation(metrics: dict[str, Any]) -> dict[str, Any]:
    single_values = {name: value for name, value in metrics.items() if not isinstance(value, dict | list)}
    return {"kind": "evaluation"} | single_values
