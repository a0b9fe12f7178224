"""Finding the dates in whatever a user gives: searches, items, folders, products and cubes."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from ..core.errors import FusionError
from ..core.grid import Window
from ..core.progress import Progress, reading
from ..core.redaction import display_name
from ..core.settings import NO_PIXELS, Area, Layer
from ..files import cubes, urls
from ..files.acquisition import parsed_time, time_in_name
from ..files.catalogue import items_at
from ..files.finished import metadata_of
from ..files.georeference import bounds_in
from ..files.products import paths, stac, vendors
from ..files.products.metadata import ProductError
from ..files.reader import layer_label, open_raster
from ..pipeline.request import Layers, listed

MAX_DATES = 2000
MAX_SCENES = 20_000

_ONE_PASS = timedelta(hours=6)  # tiles are minutes apart, and can lie across midnight in UTC
_IMAGE = re.compile(r".*\.(tiff?|jp2|vrt|img|dat|bsq|bil|bip|ntf)", re.I)
_DEPTH = 6  # folders, as in an archive that is sorted by zone, tile, year, month and day
_MAX_FOLDERS = 10_000
_SAME_GROUND = 0.02  # of a side; a tile's 10 m and 60 m bands can end a little apart


@dataclass(frozen=True)
class Date:
    """One output. Each of its `tiles` is a product, or the layers of one scene.

    `name` sorts by time. `marks` change when its inputs do.
    """

    name: str
    time: datetime
    tiles: Sequence[Sequence[Layer]]
    marks: Sequence[str]


@dataclass(frozen=True)
class _Find:
    """A layer, its time, and its footprint if it may be one band file of several."""

    layer: Layer
    time: datetime | None
    mark: str
    footprint: Area | None = None


def find_dates(input: Layers, progress: Progress) -> list[Date]:
    """Lists the dates in order. It reads metadata, and no pixels."""
    finds: dict[str, _Find] = {}
    for given in listed(input):
        layer = given if isinstance(given, Layer) else Layer(os.fspath(given))
        try:
            with reading(progress):
                for find in _finds(layer, progress):
                    progress.check()
                    finds.setdefault(f"{find.layer.source} {find.mark}", find)
                    _require_few(len(finds), MAX_SCENES, "scenes")
        except ProductError as error:
            label = layer_label("input", display_name(layer.source))
            raise FusionError(f"{label} {error}.", "input") from None
    undated = [_name(find.layer) for find in finds.values() if not find.time]
    if undated:
        progress.warn(
            f"{len(undated)} file(s) have no date in their metadata or their name, and are left "
            f"out, such as '{undated[0]}'."
        )
    if len(undated) == len(finds):
        raise FusionError(
            "The input holds no scene with a date; widen the search, or give products, or images "
            "with a date such as 2024-05-01 in their names.",
            "input",
        )
    dates = _grouped([(find.time, find) for find in finds.values() if find.time])
    _require_few(len(dates), MAX_DATES, "dates")
    return dates


def searched_area(input: Layers) -> Area | None:
    """Gives the `bbox` of a search, if that is the one input."""
    given, *others = listed(input)
    source = paths.normalised(given.source if isinstance(given, Layer) else os.fspath(given))
    query = parse_qs(urlsplit(urls.address_of(source)).query)
    with suppress(KeyError, ValueError):
        numbers = [float(text) for text in query["bbox"][0].strip("[]").split(",")]
        west, south, east, north = numbers[:2] + numbers[len(numbers) // 2 :][:2]
        # A point finds scenes, and is no area to cut them to.
        if not others and west != east and south < north:
            return Area((west, south, east, north), "EPSG:4326")
    return None


def file_mark(source: str) -> str:
    """Names a source so that the text changes with its file, and not with its folder."""
    file = paths.on_disk(paths.normalised(source))
    state = os.stat(file) if file and os.path.isfile(file) else None
    return display_name(source) + (f" {state.st_size} {int(state.st_mtime)}" if state else "")


def _require_few(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise FusionError(
            f"The input holds over {limit:,} {things}; narrow the search, or run it in parts.",
            "input",
        )


def _name(layer: Layer) -> str:
    return layer.name or display_name(layer.source)


def _finds(layer: Layer, progress: Progress) -> Iterator[_Find]:
    source = paths.normalised(layer.source)
    if vendors.is_stac(source):
        for item in items_at(source, progress):
            listed_item = stac.ListedItem.of(item)
            mark = f"{listed_item.name} {item.content['properties'].get('updated', '')}"
            yield _Find(listed_item, parsed_time(stac.time_of(item)), mark)
    elif cubes.is_cube(source) and (times := cubes.times_of(source)):
        for index, time in enumerate(times):
            date = replace(layer, name=f"{_name(layer)} ({time:%Y-%m-%d})", time_index=index)
            yield _Find(date, time, f"{display_name(source)} {time}")
    elif paths.is_folder(source) and not cubes.is_cube(source):
        yield from _in_folder(source, progress)
    elif paths.inside(source) != source or vendors.metadata_among([source]):
        yield from _products(layer)
    else:
        yield from _image(layer, progress)


def _in_folder(top: str, progress: Progress) -> Iterator[_Find]:
    folders, count = [(top, 0)], 0
    while folders:
        progress.check()
        folder, depth = folders.pop()
        _require_few(count := count + 1, _MAX_FOLDERS, "folders")
        entries = paths.listing(folder)
        if products := vendors.metadata_among(entries):
            yield from _of_metadata(products)
            continue
        items = list(filter(vendors.holds_items, entries))
        for entry in entries:
            if paths.is_folder(entry) and not cubes.is_cube(entry):
                folders += [(entry, depth + 1)] * (depth < _DEPTH)
            elif entry in items if items else _is_scene(entry):
                yield from _or_by_name(entry, progress)


def _is_scene(path: str) -> bool:
    return bool(cubes.is_cube(path) or _IMAGE.fullmatch(path) or paths.inside(path) != path)


def _or_by_name(entry: str, progress: Progress) -> Iterator[_Find]:
    """Lets a broken file among a folder's fail when its date comes, and not before the rest."""
    try:
        yield from _finds(Layer(entry), progress)
    except FusionError:
        yield _Find(Layer(entry), _named_time(entry), file_mark(entry))


def _products(layer: Layer) -> Iterator[_Find]:
    found = vendors.find_metadata(layer.source)
    if not found:
        yield _Find(layer, _named_time(layer.source), file_mark(layer.source))
    yield from _of_metadata(found)


def _of_metadata(found: vendors.Found) -> Iterator[_Find]:
    """Names a product by one metadata file, whichever of its several was found."""
    for vendor, metadata in found:
        time = None
        with suppress(FusionError):  # opening it says why it cannot be read
            product = vendor.read(metadata)
            time = parsed_time(product.acquisition.get("acquisition_time", ""))
            known = vendors.metadata_among(product.metadata, [vendor])
            metadata = min((path for _, path in known), default=metadata)
        yield _Find(Layer(metadata), time or _named_time(metadata), file_mark(metadata))


def _image(layer: Layer, progress: Progress) -> Iterator[_Find]:
    time, footprint = _named_time(layer.source), None
    try:
        raster = open_raster(replace(layer, within=NO_PIXELS), "input", progress.muted())
    except FusionError:
        if not time:
            raise
    else:
        if "BANDFUSION_METHODS" in (metadata_of(layer.source) or ()):
            progress.log(f"{raster.label} is sharpened already, and is left out.")
            return
        time = parsed_time(raster.acquisition.get("acquisition_time", "")) or time
        footprint = raster.georeference.area_of(Window.whole(raster.shape))
    yield _Find(layer, time, file_mark(layer.source), footprint)


def _named_time(source: str) -> datetime | None:
    """Takes the date from a file's name, or else from its folder's."""
    path = paths.normalised(source)
    return time_in_name(paths.name(path)) or time_in_name(paths.name(paths.parent(path)))


def _grouped(finds: list[tuple[datetime, _Find]]) -> list[Date]:
    passes: list[tuple[datetime, list[_Find]]] = []
    for time, find in sorted(finds, key=lambda entry: (entry[0], entry[1].mark)):
        if not passes or time - passes[-1][0] > _ONE_PASS:
            passes.append((time, []))
        passes[-1][1].append(find)
    days = Counter(time.date() for time, _ in passes)
    return [
        Date(
            time.strftime("%Y-%m-%d" + "T%H%M%S" * (days[time.date()] > 1)),
            time,
            _tiles(members),
            [find.mark for find in members],
        )
        for time, members in passes
    ]


def _tiles(finds: Sequence[_Find]) -> list[list[Layer]]:
    """Joins the plain files that cover the same ground, as the bands of one scene."""
    tiles: list[list[_Find]] = []
    for find in finds:
        same = (tile for tile in tiles if _cover_the_same(tile[0].footprint, find.footprint))
        if tile := next(same, None):
            tile.append(find)
        else:
            tiles.append([find])
    return [[find.layer for find in sorted(tile, key=_band_order)] for tile in tiles]


def _band_order(find: _Find) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), _name(find.layer))


def _cover_the_same(first: Area | None, second: Area | None) -> bool:
    if not (first and second):
        return False
    ours, theirs = first.bounds, bounds_in(second, first.crs)
    side = max(ours[2] - ours[0], ours[3] - ours[1])
    return max(abs(a - b) for a, b in zip(ours, theirs)) <= _SAME_GROUND * side
