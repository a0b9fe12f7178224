"""Microsoft's Planetary Computer, whose files need a token that anyone can get, and that expires.

GDAL 3.5.2 and later fetch the token and renew it, so an address with these options holds no secret.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from .. import urls

if TYPE_CHECKING:
    from ..catalogue import Item

_CATALOGUE = re.compile(r"https?://planetarycomputer\.microsoft\.com/")
_STORAGE = re.compile(r"https?://(\w+)\.blob\.core\.windows\.net/")
_COLLECTIONS = {"sentinel2l2a01": "sentinel-2-l2a", "landsateuwest": "landsat-c2-l2"}  # by account


def signed(item: Item, href: str) -> str:
    """Locates a file of an item, with a token if the item is the Planetary Computer's."""
    links = [str(link.get("href")) for link in item.content.get("links") or ()]
    is_theirs = any(map(_CATALOGUE.match, [urls.address_of(item.origin), *links]))
    collection = str(item.content.get("collection"))
    is_named = is_theirs and re.fullmatch(r"[\w-]+", collection)
    return with_token(item.located(href), collection if is_named else "")


def with_token(source: str, collection: str = "") -> str:
    """Has GDAL sign an address in their storage, in place of a token that may have expired."""
    account = _STORAGE.match(urls.address_of(source))
    collection = (account and (collection or _COLLECTIONS.get(account[1]))) or ""
    if not collection:
        return source
    address = urlsplit(urls.address_of(source))._replace(query="").geturl()
    return urls.with_options(source, url=address, pc_url_signing="yes", pc_collection=collection)
