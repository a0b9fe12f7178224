"""Finding and changing the path in a GDAL source that is a URL, whose signature must stay."""

from __future__ import annotations

import re
from collections.abc import Callable
from urllib.parse import parse_qsl, quote, urlencode

_PLAIN = re.compile(r"(?P<host>/vsicurl(?:_streaming)?/\w+://[^/?]*)(?P<path>[^?]*)(?P<query>.*)")
_WITH_OPTIONS = "/vsicurl?"  # as in /vsicurl?max_retry=3&url=https%3A%2F%2F...


def is_url(source: str) -> bool:
    return source.startswith(_WITH_OPTIONS) or bool(_PLAIN.fullmatch(source))


def as_virtual_file(source: str) -> str:
    """Puts GDAL's prefix before a bare URL, and leaves any other source as it is."""
    return f"/vsicurl/{source}" if re.match(r"(https?|ftp)://", source) else source


def address_of(source: str) -> str:
    """Returns the URL in a GDAL source, with its login and query. Any other source has none."""
    if source.startswith(_WITH_OPTIONS):
        return _options(source).get("url", "")
    return source.split("/", 2)[2] if _PLAIN.fullmatch(source) else ""


def escaped(address: str) -> str:
    """Escapes what a URL cannot hold, such as the spaces and braces of a search that was typed."""
    return quote(address, safe="%/:?=&@+,;$!*'()[]~")


def with_options(source: str, **options: str) -> str:
    """Adds GDAL's options to a source that is a URL. The option `url` replaces its address.

    >>> with_options("/vsicurl/https://example.org/B4.tif?sig=a", empty_dir="yes")
    '/vsicurl?empty_dir=yes&url=https%3A%2F%2Fexample.org%2FB4.tif%3Fsig%3Da'
    """
    if not is_url(source):
        return source
    options = {**(_options(source) if source.startswith(_WITH_OPTIONS) else {}), **options}
    options["url"] = options.pop("url", address_of(source))
    return _WITH_OPTIONS + urlencode(options, quote_via=quote)


def without_sidecars(source: str) -> str:
    """Keeps GDAL from asking a server for a dozen files that could lie beside an image."""
    return with_options(source, empty_dir="yes")


def has_no_sidecars(source: str) -> bool:
    return source.startswith(_WITH_OPTIONS) and "empty_dir" in _options(source)


def path_of(url: str) -> str:
    """Returns the part between the host and the query, still with its percent signs.

    >>> path_of("/vsicurl/https://example.org/a%20scene/B4.TIF?sig=a/b")
    '/a%20scene/B4.TIF'
    """
    if url.startswith(_WITH_OPTIONS):
        url = f"/vsicurl/{_options(url).get('url', '')}"
    match = _PLAIN.fullmatch(url)
    return match["path"] if match else ""


def with_path(url: str, change: Callable[[str], str]) -> str:
    """Returns the URL with its path changed, and with the same host, query and options."""
    if url.startswith(_WITH_OPTIONS):
        options = _options(url)
        address = with_path(f"/vsicurl/{options.pop('url', '')}", change).removeprefix("/vsicurl/")
        return _WITH_OPTIONS + urlencode({**options, "url": address}, quote_via=quote)
    match = _PLAIN.fullmatch(url)
    return match["host"] + change(match["path"]) + match["query"] if match else url


def _options(url: str) -> dict[str, str]:
    return dict(parse_qsl(url.removeprefix(_WITH_OPTIONS)))
