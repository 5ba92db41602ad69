"""What an output calls a source. Format 1 left out a URL's user and query, so that two sources could share a name.

The first source that comes back to such a name keeps it, and its rows. Any other gets its own.
"""

import json
from collections.abc import Collection

from cvi_batch.storage import files
from cvi_batch.storage.migrations import format_1_source_name
from cvi_batch.storage.results import Results
from cvi_batch.storage.systems import is_remote


def name_among(url: str, names: Collection[str]) -> str | None:
    return next((name for name in (files.shown(url), format_1_source_name(url)) if name in names), None)


def name_in_scores(url: str, results: Results) -> str | None:
    """None if it has no row there."""
    own = files.shown(url)
    keepers = _keepers(results)
    return name_among(url, {name for name in results.sources() if keepers.get(name, own) == own or name == own})


def claim(name: str, url: str, results: Results) -> None:
    keepers = _keepers(results)
    if is_remote(url) and name not in keepers:
        files.write(f"{results.url}/sources.json", json.dumps(keepers | {name: files.shown(url)}, indent=2))


def _keepers(results: Results) -> dict[str, str]:
    """The source that has each name."""
    url = f"{results.url}/sources.json"
    return files.read_json(url) if files.exists(url) else {}
