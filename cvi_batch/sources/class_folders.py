"""Labels from the folders that photos lie in."""

import re
from dataclasses import replace

from cvi_batch.errors import InputError
from cvi_batch.sources.archives import is_archive
from cvi_batch.sources.items import Item
from cvi_batch.sources.labels import CEAP, severity

# Such as `train`, `Validation`, `test_set`, `val2017` and `fold 3`.
SPLIT = re.compile(
    r"(train(ing|val)?|val(id(ation|ate)?)?|test(ing)?|dev|eval(uation)?|hold[ _-]?out|held[ _-]?out|fold|split)"
    r"[ _-]?(set|data|dataset|images|split)?[ _-]?\d*"
)
UNLABELLED = ("unlabelled", "unlabeled")


def by_class_folder(items: list[Item]) -> list[Item]:
    """The class is a folder named for a severity, or else the first in which the photos differ."""
    paths = [_folders_of(item) for item in items]
    while _start_in_one_folder(paths):
        paths = [folders[1:] for folders in paths]
    labelled = [replace(item, label=_class_of(item, folders)) for item, folders in zip(items, paths, strict=True)]
    _check_ceap({item.label for item in labelled} - {""})
    return labelled


def _folders_of(item: Item) -> list[str]:
    """Those that could name a class."""
    *folders, _ = item.image.split("/")
    return [name for name in folders if name and not SPLIT.fullmatch(name.strip().lower()) and not is_archive(name)]


def _start_in_one_folder(paths: list[list[str]]) -> bool:
    """Whether all lie in folders within one, which is no severity."""
    if not all(len(folders) > 1 for folders in paths):
        return False
    outermost = {folders[0] for folders in paths}
    return len(outermost) == 1 and not severity(outermost.pop())


def _class_of(item: Item, folders: list[str]) -> str:
    severities = [folder for folder in folders if severity(folder)]
    if len(set(map(severity, severities))) > 1:
        raise InputError(f"{item.image} lies in folders of different severities: {', '.join(severities)}.")
    name = next(iter(severities or folders), "")
    return "" if name.lower() in UNLABELLED else name


def _check_ceap(classes: set[str]) -> None:
    """With one other class among them, C4 and C6 would no longer be severe."""
    others = sorted(name for name in classes if not severity(name))
    if others and sum(bool(CEAP.fullmatch(name.strip().lower())) for name in classes) >= len(others):
        raise InputError(
            f"The class folders are CEAP classes, but for {', '.join(others)}. "
            "Move those photos, or call their folder 'unlabelled'."
        )
