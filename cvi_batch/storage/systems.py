"""From a URL to an fsspec file system and a path on it."""

import re
from typing import Any

from fsspec.config import conf
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from cvi_batch.errors import InputError
from cvi_batch.redaction import without_secrets

# The systems that read through another, as in zip://photos::s3://bucket/a.zip. Elsewhere "::" is part of a name.
CHAIN = re.compile(r"(zip|tar|libarchive|dir|reference)://.*::|\w+::")
OVER_SSH = re.compile(r"(?:^|::)(sftp|ssh)://")
EXTRAS = {"s3": "s3", "s3a": "s3", "sftp": "sftp", "ssh": "sftp"}  # that bring each scheme's library


def is_remote(url: str) -> bool:
    return "://" in url and not url.startswith("/")


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def is_chain(url: str) -> bool:
    return is_remote(url) and bool(CHAIN.match(url))


def has_folders(system: Any) -> bool:
    """Object stores have none. They, and the web, are the systems that fsspec reaches asynchronously."""
    return not system.async_impl


def options(url: str) -> dict[str, Any]:
    """Object stores would otherwise keep every listing. Some other systems hand unknown options to their clients."""
    if url.startswith(("s3", "gs", "gcs", "abfs", "az")):
        return {"use_listings_cache": False}
    # Unless told otherwise, fsspec gives passwords and results to whichever server answers.
    policy = conf.get("sftp", {}).get("host_key_policy", "reject")
    return {scheme: {"host_key_policy": policy} for scheme in OVER_SSH.findall(url)}


def locate(url: str) -> tuple[Any, str]:
    """The file system, with no listing remembered, since other processes make those stale. And the path on it."""
    if not is_remote(url):  # fsspec would take a "::" in a file's name for a chain
        return LocalFileSystem(), url
    system, path = _opened(url) if is_web(url) or is_chain(url) else _by_its_root(url)
    system.invalidate_cache()
    system.dircache.clear()
    return system, path


def _by_its_root(url: str) -> tuple[Any, str]:
    """Only the host is parsed as a URL. In the names after it, "#", "?" and "::" are plain characters."""
    scheme, _, rest = url.partition("://")
    host, slash, names = rest.partition("/")
    login = host.rpartition("@")[0]
    runs_past_the_host = not without_secrets(url).startswith(without_secrets(f"{scheme}://{host}"))
    if runs_past_the_host or re.search(r"[?#\[\]]", login):  # the library's error would quote part of it
        raise InputError(f"{without_secrets(url)} cannot be opened: a password in a URL cannot hold / ? # [ or ].")
    system, root = _opened(f"{scheme}://{host}{slash}")
    if ":" in login and f"{login}@" in root:
        raise InputError(f"{without_secrets(url)} cannot be opened: {scheme} takes no login in its URL.")
    separator = "/" if root and names and not root.endswith("/") else ""
    return system, root + separator + names


def _opened(url: str) -> tuple[Any, str]:
    try:
        system, path = url_to_fs(url, **options(url))
        if "sftp" in system.protocol and system.ftp.get_channel().closed:  # fsspec would hand it out for ever
            system.clear_instance_cache()
            return url_to_fs(url, **options(url))
        return system, path
    except (ImportError, ValueError) as error:
        extra = EXTRAS.get(url.partition("://")[0]) if isinstance(error, ImportError) else None
        advice = f" Install the {extra} extra." if extra else ""
        raise InputError(f"{without_secrets(url)} cannot be opened: {error}.{advice}") from error
    except Exception as error:  # paramiko has no error of its own for this
        if "not found in known_hosts" not in str(error):
            raise
        advice = "Check its key with whoever runs it, and add that to ~/.ssh/known_hosts. ssh-keyscan prints it."
        raise InputError(f"The server of {without_secrets(url)} is not known. {advice}") from error
