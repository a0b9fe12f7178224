"""Fetching STAC items: one, a file of several, or all the pages of a catalogue's search.

GDAL is not used for a server's pages, as it cannot POST, and would cache a search.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib import request
from urllib.error import HTTPError
from urllib.parse import unquote, urljoin, urlsplit

from osgeo import gdal

from ..core.progress import Progress
from . import urls
from .calls import STALL_SECONDS
from .products import paths
from .products.metadata import MAX_BYTES, ProductError, content_of, damaged
from .remote import FailedTryError, is_remote, persistently

Json = Mapping[str, Any]

_MAX_PAGE_BYTES = 4 * MAX_BYTES  # a page of 500 of the largest items
_MAX_PAGES = 2000
_STORES = {"s3": "/vsis3/", "gs": "/vsigs/"}


@dataclass(frozen=True)
class Item:
    """A STAC item's `content`, and the file or address that it was read at.

    If it `is_listed` among others, the query of that address is a search, and no signature.
    """

    content: Json
    origin: str
    is_listed: bool = False

    def located(self, href: str) -> str:
        """Gives GDAL's name for a file of the item. A remote item's are all remote."""
        scheme, _, rest = href.partition("://")
        if scheme in _STORES:
            return _STORES[scheme] + rest
        if urls.is_url(self.origin):
            if not _is_web(address := _joined(urls.address_of(self.origin), href, self.is_listed)):
                raise self._outside(href)
            return urls.as_virtual_file(address)
        if _is_web(href):
            return urls.as_virtual_file(href)
        is_absolute = re.match(r"[/\\]|\w+:", href)
        if is_remote(self.origin) and (is_absolute or ".." in re.split(r"[/\\]", href)):
            raise self._outside(href)
        if scheme == "file":
            return request.url2pathname(urlsplit(href).path)
        path = href if is_absolute else paths.child(paths.parent(self.origin), href)
        return paths.normalised(path)

    def _outside(self, href: str) -> ProductError:
        return ProductError(
            f"is on a server, and names a file that is not ({href[:200]!r}); use another catalogue"
        )


def items_at(source: str, progress: Progress) -> Iterator[Item]:
    """Yields the items of a file or an address, and fetches each further page when it is due."""
    origin = paths.normalised(source)
    body: Json | None = None
    seen = set()
    for _ in range(_MAX_PAGES):
        page = _page(origin, body, progress)
        is_listed = isinstance(page, dict) and "features" in page
        listed = page["features"] if is_listed else page if isinstance(page, list) else [page]
        if not isinstance(listed, list) or not all(map(_is_item, listed)):
            raise ProductError("is no STAC item or search; choose one of those, or an image")
        yield from (Item(content, origin, is_listed) for content in listed)
        # A search that was saved as a file ends there.
        link = _next_link(page) if is_listed and listed and urls.is_url(origin) else None
        if not link:
            return
        if not _is_web(address := _joined(urls.address_of(origin), link["href"], True)):
            raise ProductError("has a next page that is on no web server; use another catalogue")
        origin = urls.as_virtual_file(address)
        earlier = body if link.get("merge") else None
        body = {**(earlier or {}), **link.get("body", {})} if link.get("method") == "POST" else None
        if (key := json.dumps([origin, body])) in seen:
            break
        seen.add(key)
    raise ProductError("has pages without end; narrow the search, or use another catalogue")


def _is_item(content: object) -> bool:
    return isinstance(content, dict) and all(
        isinstance(content.get(key), dict) for key in ("assets", "properties")
    )


def _next_link(page: Json) -> Json | None:
    for link in page.get("links") or ():
        if isinstance(link, dict) and link.get("rel") == "next":
            if not (isinstance(link.get("href"), str) and isinstance(link.get("body", {}), dict)):
                raise ProductError("has a broken link to its next page; use another catalogue")
            return link
    return None


def _is_web(address: str) -> bool:
    return bool(re.match(r"https?://[^/]", address))


def _joined(base: str, href: str, is_search: bool) -> str:
    """Resolves a link. The login and the signature of `base` go to its own server alone.

    >>> _joined("https://me:pw@a.org/x/item.json?sig=1", "B4.tif", False)
    'https://me:pw@a.org/x/B4.tif?sig=1'
    >>> _joined("https://me:pw@a.org/x/item.json?sig=1", "https://b.org/B4.tif", False)
    'https://b.org/B4.tif'
    """
    try:
        ours, theirs = urlsplit(base), urlsplit(urljoin(base, href))
        if (theirs.scheme, theirs.hostname, theirs.port) == (ours.scheme, ours.hostname, ours.port):
            theirs = theirs if theirs.username else theirs._replace(netloc=ours.netloc)
            theirs = theirs if theirs.query or is_search else theirs._replace(query=ours.query)
    except ValueError:
        return ""
    return theirs._replace(fragment="").geturl()


def _page(origin: str, body: Json | None, progress: Progress) -> Any:
    if urls.is_url(origin) and _is_web(address := urls.address_of(origin)):
        content = persistently(lambda: _fetched(address, body), [address], progress)
    else:
        content = content_of(origin, _MAX_PAGE_BYTES)
    if len(content) > _MAX_PAGE_BYTES:
        raise damaged(origin, f"it is past the limit of {_MAX_PAGE_BYTES // 2**20} MB")
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ProductError(f"is no valid JSON ({error}); check it, or download it again") from None


def _fetched(address: str, body: Json | None) -> bytes:
    parts = urlsplit(address)
    login, _, host = parts.netloc.rpartition("@")
    asked = request.Request(
        urls.escaped(parts._replace(netloc=host).geturl()),
        None if body is None else json.dumps(body).encode(),
        {"Accept": "application/geo+json, application/json", "Content-Type": "application/json"},
    )
    if login:
        token = base64.b64encode(unquote(login).encode()).decode()
        asked.add_unredirected_header("Authorization", f"Basic {token}")
    try:
        with request.build_opener(_proxies()).open(asked, timeout=STALL_SECONDS) as reply:
            content = bytes(reply.read(_MAX_PAGE_BYTES + 1))
            if getattr(reply, "length", 0) and len(content) <= _MAX_PAGE_BYTES:
                raise FailedTryError("the reply was cut off")
            return content
    except (OSError, HTTPException) as error:
        if isinstance(error, HTTPError):
            error.close()
        failure = FailedTryError(str(error))
        wait = (getattr(error, "headers", None) or {}).get("Retry-After", "")
        failure.retry_after = float(wait) if wait.isdecimal() else 0
        raise failure from None


def _proxies() -> request.ProxyHandler:
    """Uses GDAL's proxy, which QGIS sets from its own options, or else the system's."""
    proxy, login = (gdal.GetConfigOption(f"GDAL_HTTP_PROXY{end}") for end in ("", "USERPWD"))
    if not proxy:
        return request.ProxyHandler()
    address = "http://" + (f"{login}@" if login else "") + proxy.rpartition("://")[2]
    return request.ProxyHandler({"http": address, "https": address})
