"""Keeping query strings, passwords and keys out of all that a run says or writes.

Results, reports and logs get passed on, and a signed URL lets its reader in. Errors and `Progress`
redact their own text. A name that is made from a source must come from `display_name`.
"""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

# The rest of a word, without the punctuation that a sentence puts after it.
_REST = r"""[^\s"}]*?(?=["}]|['`),.:;]*(?:\s|$))"""
# A password can hold any sign. A colon that is followed by digits and a slash starts a port.
# On Windows, `Path` turns a URL's slashes around.
_LOGIN = re.compile(r"(\w\w:[/\\]+)(?:[^\s/\\:]+:(?!\d+[/\\])\S*@|[^\s/\\?]*@)")
# A query can hold spaces, so it runs at least to its last `&key=`.
_QUERY = re.compile(rf"""(vsi\w+)?\?(?=[\w%&])((?:[^"'}}?\n]*&[\w.%-]+=)?{_REST})""")
_WRAPPED = re.compile(r"(?:^|&)(?:url|file)=([^&]*)")
_AUTHORIZATION = re.compile(rf"(?<=[=:])\s?(?:Bearer|Basic) {_REST}")
_SETTINGS = re.compile(
    "|".join(
        [
            rf"\|(?:option|credential):{_REST}",  # as QGIS appends them to a source
            r"\b(?:oci|georaster|geor):[^\s@]*@",  # Oracle's user/password@
            r"<(UserPwd|ServerUrl)>.*?</\1>",  # a web service that is described in XML
            r"\s?\b(?:\w*(?:password|pwd|secret|token|apikey)|(?:\w*_)?key)\s?=\s?"
            rf"""(?:'(?:\\.|[^'\\])*'|"[^"]*"|\{{[^}}]*\}}|{_REST})""",
        ]
    ),
    re.IGNORECASE | re.DOTALL,
)


def redacted(text: str) -> str:
    """Removes the secrets from a source, or from a sentence that quotes sources.

    >>> redacted("Cannot open 'https://me:pass@example.org/ms.tif?sig=abc'.")
    "Cannot open 'https://example.org/ms.tif'."
    """
    text = _LOGIN.sub(r"\1", _AUTHORIZATION.sub("", text))
    return _SETTINGS.sub("", _QUERY.sub(_without_query, text))


def _without_query(match: re.Match[str]) -> str:
    """Drops a query, but keeps the address in GDAL's form `/vsicurl?option=value&url=...`."""
    prefix, query = match.groups("")
    wrapped = _WRAPPED.search(query) if prefix else None
    if not wrapped:
        return prefix
    return f"{prefix}/" + _LOGIN.sub(r"\1", unquote(wrapped[1])).partition("?")[0]


def display_name(source: str | os.PathLike[str]) -> str:
    """Gives the file name of a path or URL. A query can hold slashes, so it is removed first."""
    return Path(redacted(os.fspath(source)).rstrip('"')).name


def layer_name(name: str, source: str) -> str:
    """Gives the name by which to call a project's layer.

    QGIS names a new layer after all that follows the last slash of its source, which can be a
    piece of a signature. So a layer whose source has secrets goes by its file's name.
    """
    is_secret = redacted(source) != re.sub(r"\|option:[^|]*", "", source)
    return display_name(source) if is_secret else redacted(name)
