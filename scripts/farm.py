"""Sentinel-2 scenes as a catalogue stores them: a COG for each band, and a STAC item."""

from __future__ import annotations

import json
from datetime import date, timedelta

import numpy as np
from osgeo import gdal, gdal_array, osr
from scipy import ndimage

BANDS = {
    10: {"B02": "blue", "B03": "green", "B04": "red", "B08": "nir"},
    20: {
        "B05": "rededge1",
        "B06": "rededge2",
        "B07": "rededge3",
        "B8A": "nir08",
        "B11": "swir16",
        "B12": "swir22",
    },
    60: {"B01": "coastal", "B09": "nir09"},
}
BLOCKS = {10: 1024, 20: 512, 60: 256}  # as Earth Search has them
CORNER, EPSG = (430_020.0, 4_170_000.0), 32618
VEGETATION, SHADOW, CLOUD = 4, 3, 9


def real_ground(folder, side=None):
    """Reads a crop's reflectance by pixel size, mirrored to `side` pixels of 10 m if given."""
    ground = {}
    for metres in BANDS:
        values = gdal.Open(str(folder / f"b{metres}.tif")).ReadAsArray()[: len(BANDS[metres])]
        missing = [max((side or 0) * 10 // metres - length, 0) for length in values.shape[1:]]
        values = np.pad(values, [(0, 0), *((0, count) for count in missing)], "symmetric")
        ground[metres] = values[:, : side and side * 10 // metres, : side and side * 10 // metres]
    return {metres: values.astype(np.float32) / 1e4 for metres, values in ground.items()}


def made_up_ground(side, seed=0):
    """Gives fields of four materials at 10 m and 20 m, for tests that need no real ground."""
    random = np.random.default_rng(seed)
    seeds = np.zeros((side, side), int)
    count = side * side // 150
    seeds[tuple(random.integers(0, side, (2, count)))] = np.arange(1, count + 1)
    fields = seeds[tuple(ndimage.distance_transform_edt(seeds == 0, return_indices=True)[1])]
    spectra = random.dirichlet(np.ones(4), count + 1) @ random.uniform(0.03, 0.45, (4, 10))
    bands = ndimage.gaussian_filter(np.moveaxis(spectra[fields], -1, 0), (0, 0.6, 0.6)).astype("f")
    soft = ndimage.gaussian_filter(bands[4:], (0, 0.8, 0.8))
    return {10: bands[:4], 20: soft.reshape(6, side // 2, 2, -1, 2).mean(axis=(2, 4))}


def observed(ground, *, shift=(0, 0), greening=0.0, clouds=(), seed=0):
    """Gives one date's bands and classes. `shift` is in 10 m pixels, and a cloud is (row, column,
    radius) in shares of the side."""
    random, scene = np.random.default_rng(seed), {}
    classes = np.full(ground[20].shape[1:], VEGETATION, np.uint8)
    for metres, values in ground.items():
        if any(shift):
            moves = (0, *np.multiply(shift, 10 / metres))
            values = np.array(
                [ndimage.shift(one, moves[1:], order=5, mode="mirror") for one in values]
            )
        is_infrared = np.array([name[1:] in ("06", "07", "08", "8A") for name in BANDS[metres]])
        values = values * (1 + greening * np.where(is_infrared, 1, -0.5)[:, None, None]).astype("f")
        rows, cols = ((np.arange(n, dtype="f") + 0.5) / n for n in values.shape[1:])
        for row, col, radius in clouds:
            for kind, away, level in ((SHADOW, 0.8 * radius, 0.01), (CLOUD, 0, 0.6)):
                distance = np.hypot(rows[:, None] - row - away, cols - col - away) / radius
                values = values + np.clip(3 - 3 * distance, 0, 0.9) * (level - values)
                if metres == 20:
                    classes[distance < 1] = kind
        scene[metres] = values + 5e-4 * random.standard_normal(values.shape, np.float32)
    return scene, classes


def write_scene(
    folder, day, scene, classes, *, corner=CORNER, epsg=EPSG, tile="18SVG", blocks=BLOCKS
):
    """Writes the files of one item under `folder`, and returns the item's path."""
    name = f"S2B_T{tile}_{day:%Y%m%d}T155000_L2A"
    (folder := folder / name).mkdir(parents=True)

    def asset(band, values, metres, **fields):
        _write_cog(folder / f"{band}.tif", values, corner, metres, epsg, blocks[metres])
        kind = "image/tiff; application=geotiff; profile=cloud-optimized"
        return {"href": f"./{band}.tif", "type": kind, "gsd": metres, "roles": ["data"], **fields}

    assets = {"scl": asset("SCL", classes, 20, **{"raster:bands": [{"nodata": 0}]})}
    for metres, bands in scene.items():
        for (band, key), values in zip(BANDS[metres].items(), bands):
            counts = np.nan_to_num(np.clip(np.rint(values * 1e4 + 1000), 1, 65535)).astype(
                np.uint16
            )
            fields = {"eo:bands": [{"name": band, "common_name": key.rstrip("123")}]}
            fields["raster:bands"] = [{"nodata": 0, "scale": 1e-4, "offset": -0.1}]
            assets[key] = asset(band, counts, metres, **fields)
    item = {"type": "Feature", "stac_version": "1.0.0", "id": name, "links": [], "assets": assets}
    item["properties"] = {"datetime": f"{day}T15:50:00Z", "platform": "sentinel-2b"}
    (folder / f"{name}.json").write_text(json.dumps(item))
    return folder / f"{name}.json"


def write_season(folder, ground, count=12, centre=(0.5, 0.5), radius=0.12, **layout):
    """Writes a date every ten days. The third has a cloud, the fifth is 1.4 pixels off, the
    seventh has a band that is cut short, and the ninth is half under cloud."""
    row, col = centre
    oddities = {
        2: {"clouds": [(row - radius, col - radius, radius)]},
        4: {"shift": (1.0, -1.0)},
        8: {"clouds": [(row + radius, col, 2 * radius)]},
    }
    items = []
    for number in range(count):
        greening = 0.3 * np.sin(np.pi * number / 12)
        scene = observed(ground, greening=greening, seed=number, **oddities.get(number, {}))
        items.append(
            write_scene(folder, date(2024, 4, 1) + timedelta(10 * number), *scene, **layout)
        )
    if count > 6:
        broken = items[6].with_name("B11.tif")
        broken.write_bytes(broken.read_bytes()[: broken.stat().st_size // 8])
    return items


def _write_cog(path, values, corner, metres, epsg, block):
    memory, crs = gdal_array.OpenArray(values), osr.SpatialReference()
    crs.ImportFromEPSG(epsg)
    memory.SetGeoTransform((corner[0], metres, 0, corner[1], 0, -metres))
    memory.SetProjection(crs.ExportToWkt())
    memory.GetRasterBand(1).SetNoDataValue(0)
    options = [f"BLOCKSIZE={block}", "COMPRESS=DEFLATE", "PREDICTOR=2", "LEVEL=1"]
    options.append(f"RESAMPLING={'NEAREST' if values.dtype == np.uint8 else 'AVERAGE'}")
    gdal.GetDriverByName("COG").CreateCopy(str(path), memory, options=options)
