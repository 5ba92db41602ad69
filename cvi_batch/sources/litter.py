"""The files that nobody meant as photos. They are counted. All else gets a row, if only to be rejected."""

import re

NOTE, SYSTEM, UNFINISHED = "note or table", "system file", "unfinished upload"
NOTES = (".txt", ".md", ".log", ".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet", ".toml", ".xml", ".xmp", ".aae")
PICTURE = r"\.(jpe?g|jfif|mpo|hei[cf]|hif|png|webp|avif|tiff?|gif|bmp|dcm|dicom|dng|zip|tar|t?gz|bz2|xz|zst)"
# Files and folders that systems keep for themselves, with their bins, snapshots and previews.
SYSTEM_NAME = re.compile(
    r"(^|/)(__macosx|thumbs\.db|desktop\.ini|@eadir|@recycle|[@#]snapshot|#recycle|\$recycle\.bin|lost\+found"
    r"|system volume information|\.(ds_store|git|thumbnails|@__thumb|appledouble|ipynb_checkpoints|snapshots?|zfs"
    r"|stversions|dropbox\.cache|temporaryitems|spotlight-v100|fseventsd|trash(es|-\d+)?))(/|$)"
)
SYSTEM_PREFIXES = ("._", ".trashed-", "~$")
# The names under which browsers, rclone, WinSCP, Android and the like write a file, until it is whole.
UNFINISHED_NAME = re.compile(
    rf"^\.pending-|\.(partial|part|filepart|crdownload|opdownload|download|uploading|!sync)$|{PICTURE}\.(.*\.)?te?mp$"
)


def litter(path: str) -> str | None:
    """Its kind, if it is litter."""
    path = path.lower()
    name = path.rpartition("/")[2]
    if SYSTEM_NAME.search(path) or name.startswith(SYSTEM_PREFIXES):
        return SYSTEM
    if UNFINISHED_NAME.search(name):
        return UNFINISHED
    if name.startswith(".") and not is_named_as_a_picture(name):  # as rsync's drafts are: .leg.jpg.Ab12Cd
        return SYSTEM
    return NOTE if name.endswith(NOTES) else None


def is_named_as_a_picture(path: str) -> bool:
    """Or as an archive of them."""
    return bool(re.search(f"{PICTURE}$", path, re.IGNORECASE))


def is_hidden(path: str) -> bool:
    """Such a photo is scored. But whoever sorted the class folders did not see it, so it has no label."""
    return any(name.startswith(".") and name.strip(".") for name in path.split("/"))
