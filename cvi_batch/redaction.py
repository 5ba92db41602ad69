"""The one boundary for text on its way out: no password or signature crosses it, and no control character.

Errors, log lines, the messages and columns of rows, and the command line's standard error all pass through here. A URL
is whole only where it is opened.
"""

import logging
import re
import traceback
from hashlib import sha256

SCHEME = r"(?P<scheme>[a-zA-Z][\w+.-]{0,20})://"
USUAL_LOGIN = r"[^/\s]*@"
ODD_LOGIN = r"[^/\s:@\[]*:(?!:|\d+\b(?![^/\s]*@))[^\n@]{0,200}@(?:[^/\s]*@)?"  # its password has a slash or a space
LOGIN = re.compile(f"{SCHEME}(?P<login>{USUAL_LOGIN}|{ODD_LOGIN})")
QUERY = r"\?(?P<query>[^\s'\"<>]+)"
WEB_QUERY = re.compile(rf"(?P<url>https?://[^?\n]{{0,2000}}){QUERY}", re.IGNORECASE)
ANY_QUERY = re.compile(QUERY)
TAG = re.compile(r"~[0-9a-f]{12}\W?")
# Elsewhere a user's name is part of the address: Azure's container, or the home folder on an SFTP server.
NAME_IS_A_KEY = ("http", "https", "s3", "s3a")
# The parameters that change when a URL is signed again. Azure's are `s` and a few letters, beside its `sig`.
SIGNING = re.compile(
    r"sig(nature|ned.*|v\d)?|.*(signature|token|secret|passw|credential|expir|policy|hmac|nonce).*|x-(amz|goog|oss)-.*"
    r"|(o?auth|jwt|exp|ts|timestamp|response-.*|temp_url_.*|x-id|key-pair-id|.*access_?(id|key).*|api[-_]?key)",
    re.IGNORECASE,
)
AZURE_SIGNING = re.compile(r"s[a-z]{1,4}|rsc[a-z]")


def without_secrets(text: str) -> str:
    """The same for a URL that is signed again, and still different for another file.

    What else a web address's query holds may be a secret too, so a short hash stands for it: `https://host/get?~1f3a…`.
    """
    if "://" in text:
        text = LOGIN.sub(_without_password, text)
        text = WEB_QUERY.sub(lambda found: found["url"] + _tag_of(found["query"]), text)
    if "?" in text:
        text = ANY_QUERY.sub(lambda found: _tag_of(found["query"]) if _is_signed(found["query"]) else found[0], text)
    return text


def carried(cell: str, is_path: bool = False) -> str:
    """A manifest's cell, as outputs hold it. A link such as `https://records/patient?id=7` stays as it is."""
    return without_secrets(cell) if (is_path and "://" in cell) or _plainly_has_secret(cell) else cell


def _plainly_has_secret(text: str) -> bool:
    has_login = "@" in text and LOGIN.sub(_without_password, text) != text
    return has_login or ("?" in text and any(_is_signed(found["query"]) for found in ANY_QUERY.finditer(text)))


def _without_password(found: re.Match[str]) -> str:
    user = found["login"].removesuffix("@").partition(":")[0]
    is_part_of_address = user and found["scheme"].lower() not in NAME_IS_A_KEY
    return f"{found['scheme']}://{user}@" if is_part_of_address else f"{found['scheme']}://"


def _unsigned(query: str) -> list[str]:
    """The parameters that say which file is meant."""
    parameters = [(parameter.partition("=")[0], parameter) for parameter in query.split("&")]
    if any(name == "sig" for name, _ in parameters):
        parameters = [(name, parameter) for name, parameter in parameters if not AZURE_SIGNING.fullmatch(name)]
    return [parameter for name, parameter in parameters if not SIGNING.fullmatch(name[:100])]


def _is_signed(query: str) -> bool:
    return "=" in query and _unsigned(query) != query.split("&")


def _tag_of(query: str) -> str:
    if TAG.fullmatch(query):  # it has been here before
        return f"?{query}"
    unsigned = "&".join(sorted(_unsigned(query)))
    return f"?~{sha256(unsigned.encode(errors='replace')).hexdigest()[:12]}" if unsigned else ""


def as_one_line(text: str) -> str:
    """Without secrets, and with line breaks and escape codes spelt out, so that a file's name cannot forge a line."""
    text = without_secrets(text)
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def logger(name: str) -> logging.Logger:
    """One whose records are clean whichever handler takes them."""
    log = logging.getLogger(name)
    log.addFilter(_clean)
    return log


def _clean(record: logging.LogRecord) -> bool:
    lines = [record.getMessage()]
    if record.exc_info:
        lines += "".join(traceback.format_exception(*record.exc_info)).splitlines()
    record.msg = "\n  ".join(map(as_one_line, lines))
    record.args = record.exc_info = None
    return True
