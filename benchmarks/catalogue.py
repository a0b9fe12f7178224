"""What a farm costs from a catalogue on loopback, beside plainly reading it with GDAL."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import date
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from osgeo import gdal

from bandfusion.algorithms import workflows
from bandfusion.algorithms.pipeline.previewing import Previews
from bandfusion.algorithms.pipeline.request import Request
from bandfusion.algorithms.workflows import Area, FusionOptions, Progress
from scripts import farm
from scripts.catalogue_server import Catalogue
from scripts.checkout import data_folder

from .timing import in_qgis, seconds

Rows = Iterator[list[object]]

X, Y = farm.CORNER
_LATENCY, _DATES, _SIDE = 0.05, 12, 2400
_QUIET = Progress().muted()


def _square_kilometre(east: float, south: float) -> Area:
    return Area((X + east, Y - south - 1000, X + east + 1000, Y - south), f"EPSG:{farm.EPSG}")


def _plain_read(search: str, area: Area, options: dict[str, str]) -> None:
    with urlopen(f"{search}?limit={_DATES}") as reply:
        items = json.load(reply)["features"]
    left, bottom, right, top = area.bounds
    with gdal.config_options(options), gdal.quiet_errors():
        for asset in (asset for item in items for asset in item["assets"].values()):
            try:
                source = f"/vsicurl/{asset['href']}"
                gdal.Translate("", source, format="MEM", projWin=(left, top, right, bottom))
            except RuntimeError:  # the broken band
                continue


def catalogue(folder: Path) -> Rows:
    ground = farm.real_ground(data_folder() / "sentinel2/train/virginia_shore_farms", _SIDE)
    items = farm.write_season(folder / "farm", ground, _DATES, (0.3, 0.3), 0.012)
    area, path = _square_kilometre(6700, 6700), items[0].relative_to(folder).as_posix()
    options, tuned = FusionOptions(extent=area), {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}

    def sharpen(address: str, extent: Area) -> None:
        workflows.sharpen(
            f"{address}/{path}",
            folder / "o.tif",
            options=FusionOptions(extent=extent),
            progress=_QUIET,
        )

    def series(address: str) -> None:
        workflows.series(f"{address}/search", folder / "out", options=options, progress=_QUIET)

    jobs = {
        "GDAL, told to look for no sidecars": (
            lambda at: _plain_read(f"{at}/search", area, tuned),
            _DATES,
        ),
        "GDAL, as it comes": (lambda at: _plain_read(f"{at}/search", area, {}), _DATES),
        "series": (series, _DATES),
        "sharpen, one date": (partial(sharpen, extent=area), 1),
        "The same, where four blocks meet": (
            partial(sharpen, extent=_square_kilometre(9800, 9800)),
            1,
        ),
        "Opening the dialog": (
            lambda at: Previews().check(Request("any", f"{at}/{path}"), None, _QUIET),
            1,
        ),
    }
    yield ["A square kilometre, for each date", "MB", "Requests", "Seconds", "Over GDAL's"]
    times = []
    with Catalogue(folder) as server:
        for name, (work, count) in jobs.items():
            times.append(seconds(partial(work, server.fresh(latency=_LATENCY))) / count)
            traffic = server.traffic
            costs = traffic["bytes"] / 1e6 / count, len(traffic["requests"]) / count
            yield [name, *costs, times[-1], times[-1] / times[0]]


def catalogue_quality(folder: Path) -> Rows:
    """Scores areas of a patchwork of real scenes one scale down, fitted alone and with the rest."""
    scenes = [path.parent for path in sorted(data_folder().glob("sentinel2/train/*/b60.tif"))]
    grounds = [farm.real_ground(scene, 1200) for scene in scenes[:4]]
    truth = {
        m: np.block([[one[m] for one in grounds[:2]], [one[m] for one in grounds[2:]]])
        for m in (10, 20)
    }
    halved = {
        m: v.reshape(len(v), -1, 2, v.shape[2] // 2, 2).mean(axis=(2, 4)) for m, v in truth.items()
    }
    item = farm.write_scene(folder / "farm", date(2024, 5, 1), *farm.observed(halved))
    bands = ",".join(farm.BANDS[20])
    whole = workflows.sharpen(
        item, folder / "whole.tif", options=FusionOptions(bands=bands), progress=_QUIET
    )
    ratios = []
    with Catalogue(folder) as server:
        for row, col in np.ndindex(4, 4):
            top, left = 100 + 300 * row, 100 + 300 * col
            options = FusionOptions(bands=bands, extent=_square_kilometre(10 * left, 10 * top))
            source = f"{server.fresh()}/{item.relative_to(folder).as_posix()}"
            alone = workflows.sharpen(source, folder / "o.tif", options=options, progress=_QUIET)
            wanted = truth[20][:, top : top + 100, left : left + 100]
            errors = [
                np.square(
                    (values / 1e4 - 0.1 - wanted).std(axis=(1, 2)) / wanted.mean(axis=(1, 2))
                ).mean()
                for values in (
                    gdal.Open(str(alone)).ReadAsArray(),
                    gdal.Open(str(whole)).ReadAsArray(left, top, 100, 100),
                )
            ]
            ratios.append(np.sqrt(errors[0] / errors[1]))
    yield ["ERGAS of an area, over the whole scene's there", "Best", "Mean", "Worst"]
    yield [f"{len(ratios)} areas", min(ratios), np.mean(ratios), max(ratios)]


def series_memory(folder: Path) -> Rows:
    yield ["Dates of 240 x 240 pixels", "Seconds", "Peak MB, with QGIS"]
    for count in (6, 60):
        farm.write_season(
            folder / f"in{count}", farm.made_up_ground(240), count, blocks={10: 256, 20: 128}
        )
        yield [
            count,
            *in_qgis("series", INPUT=[folder / f"in{count}"], OUTPUT=folder / f"out{count}"),
        ]
