"""STAC items of four catalogues, rewritten to point at pixels of our own."""

import json
import re
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import Log, grid, read, refusal, write
from test_products import names, opened, pixels

from bandfusion.algorithms import workflows
from bandfusion.algorithms.files.catalogue import Item
from bandfusion.algorithms.files.products import planetary, stac
from bandfusion.algorithms.files.products.metadata import ProductError
from bandfusion.algorithms.workflows import FusionOptions

SENTINEL2 = "B1 B2 B3 B4 B5 B6 B7 B8 B8A B9 B11 B12"
LANDSAT = "B1 B2 B3 B4 B5 B6 B7 B10"
# The bands, the red one's reflectance for a count of 10,000, and the day.
SAMPLES = {
    "cdse/S2A_MSIL1C": (SENTINEL2.replace("B11", "B10 B11"), 0.9, date(2024, 1, 16)),
    "cdse/S2A_MSIL2A": (SENTINEL2, 0.9, date(2022, 2, 17)),
    "earth_search/S2B_20EPT": (SENTINEL2, 1.0, date(2025, 7, 31)),
    "earth_search/S2B_T20EPT": (SENTINEL2, 0.9, date(2025, 7, 31)),
    "earth_search/LC08": (LANDSAT, 0.075, date(2023, 10, 8)),
    "planetary_computer/landsat": (LANDSAT, 0.075, None),
    "planetary_computer/sentinel": (SENTINEL2, None, None),
    "usgs/LC09": (LANDSAT.removesuffix(" B10"), 0.075, date(2023, 6, 7)),
}


def sample(data, name):
    found = json.loads(next((data / "metadata/stac").glob(f"{name}*.json")).read_text("utf-8"))
    return found[0] if isinstance(found, list) else found


def with_own_pixels(item, folder):
    """Gives each image asset a file of 10,000s, with a 0 in its corner."""
    values = np.full((12, 12), 10_000, np.uint16)
    values[0, 0] = 0
    item["links"] = []
    for key, asset in item["assets"].items():
        name = re.sub(r"\.jp2$", ".tif", asset["href"].rpartition("/")[2] or key)
        asset["href"] = f"./{name}"
        if name.lower().endswith(".tif"):
            write(folder / name, values, grid(30))
    (folder / "item.json").write_text(json.dumps(item))
    return folder / "item.json"


@pytest.mark.parametrize("name", SAMPLES)
def test_each_catalogues_item_is_a_product(data, tmp_path, name):
    item, (bands, red, day) = sample(data, name), SAMPLES[name]
    rasters = opened(with_own_pixels(item, tmp_path))
    assert sorted(map(names, rasters)) == sorted(bands.split())
    raster = next(one for one in rasters if one.bands[0].name == "B4")
    if red is None:
        red = 0.9 if float(item["properties"]["s2:processing_baseline"]) >= 4 else 1.0
    values = pixels(raster)[0]
    assert values[5, 5] == pytest.approx(red, abs=1e-6) and np.isnan(values[0, 0])
    assert 640 < raster.bands[0].wavelength < 670 and 25 < raster.bands[0].fwhm < 45
    assert raster.acquisition["acquisition_time"].startswith(str(day or "20"))
    assert (raster.clouds is None) == ("L1C" in name)


def test_gdals_stacit_form_keeps_scale_and_offset(data, tmp_path):
    path = with_own_pixels(sample(data, "earth_search/S2B_T20EPT"), tmp_path)
    (red,) = opened(f'STACIT:"{path.as_posix()}":asset=red')
    assert pixels(red)[0, 5, 5] == pytest.approx(0.9)


def test_the_planetary_computer_is_signed_by_gdal_and_other_hosts_are_not(data):
    item = Item(sample(data, "planetary_computer/sentinel"), "item.json")
    theirs = planetary.signed(item, item.content["assets"]["B04"]["href"] + "?sig=EXPIRED")
    assert "pc_url_signing=yes&pc_collection=sentinel-2-l2a" in theirs and "EXPIRED" not in theirs
    assert "pc_" not in planetary.signed(item, "http://127.0.0.1/B04.tif")


def test_an_unknown_sensors_item_of_two_assets(pair):
    bands = [{"name": f"c{n}", "eo:center_wavelength": 0.45 + 0.1 * n} for n in range(4)]
    assets = {
        "ms": {"href": "ms.tif", "bands": bands, "raster:scale": 0.5, "raster:offset": 10},
        "pan": {"href": "pan.tif", "bands": [{"eo:common_name": "pan"}]},
    }
    path = pair.folder / "item.json"
    path.write_text(json.dumps({"id": "x", "properties": {}, "assets": assets}))
    (result,) = opened(workflows.sharpen(path, pair.out, method="linear"))
    assert [band.wavelength for band in result.bands] == pytest.approx([450, 550, 650, 750])
    assert pixels(result).mean() == pytest.approx(pair.ms_values.mean() / 2 + 10, rel=0.01)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "no valid JSON"),
        ('{"type": "Catalog"}', "no STAC item"),
        ('{"features": []}', "widen the search"),
        ('{"properties": {}, "assets": {"a": 3}}', "breaks the standard"),
        ('{"properties": {}, "assets": {"a": {"href": "a.png"}}}', "no GeoTIFF"),
        ('{"properties": {}, "assets": {"B04": {"href": "B04.tif"}}}', "lacks the file 'B04.tif'"),
    ],
)
def test_a_bad_item_is_refused(tmp_path, text, words):
    (tmp_path / "item.json").write_text(text)
    refusal(lambda: workflows.sharpen(tmp_path / "item.json", tmp_path / "o.tif"), words)


PIECES = ["/", "..", "file:", "//", "/vsizip/", "C:", "\\", "x.tif", "<VRTDataset>", "?", "vrt://"]


@given(st.lists(st.sampled_from([*PIECES, "http:", "s3://", "NETCDF:", "@"]), max_size=6))
def test_whatever_a_remote_item_names_is_remote(pieces):
    item = Item({}, "/vsicurl/http://127.0.0.1/items/a.json")
    try:
        located = item.located("".join(pieces))
    except ProductError:
        return
    assert re.match("/vsicurl/https?://|/vsis3/", located)


def test_a_listed_item_comes_back_whole(data):
    item = Item(sample(data, "cdse/S2A_MSIL2A"), "search.json", True)
    assert stac.ListedItem.of(item).item == item


@pytest.fixture
def clouded(pair):
    """A cloud that the PAN and the bands show in different shapes, and that SCL flags."""
    ms, pan = pair.ms_values.copy(), pair.pan_values.copy()
    classes = np.full((1, 48, 48), 4, np.float32)
    classes[:, :24, :20], classes[:, 24:28, :20] = 9, 3
    random = np.random.default_rng(0)
    ms[:, :27, :19] = random.uniform(0, 5000, (4, 27, 19))
    pan[:108, :76] = random.uniform(0, 5000, (108, 76))
    layer = pair.other_ms(np.vstack([ms, classes]), Description=[*"abcd", "SCL"])
    return [layer, pair.other_pan(pan)]


def test_flagged_clouds_enter_no_fit(pair, clouded):
    log, clear = Log(), np.s_[:, :, 130:]
    ours = read(workflows.sharpen(clouded, pair.out, method="linear", progress=log.progress))
    assert log.find(r"left out of the fit: 2\d") and np.isfinite(ours).all()
    # Whatever lies under the flags, the clear ground comes out the same.
    ms = read(clouded[0]).astype("f")
    ms[:4, :27, :19] = 7000
    other = pair.other_ms(ms, name="white.tif", Description=[*"abcd", "SCL"])
    again = read(workflows.sharpen([other, clouded[1]], pair.out, method="linear"))
    assert np.abs(again - ours)[clear].max() < 0.5


def test_clouds_become_nodata_and_classes_come_by_nearest_neighbour(pair, clouded):
    options = FusionOptions(clouds="mask", bands="a, SCL")
    values, classes = read(workflows.sharpen(clouded, pair.out, method="linear", options=options))
    assert np.isnan(values[:112, :80]).all() and np.isnan(values).sum() == 112 * 80
    assert set(np.unique(classes[np.isfinite(classes)])) == {4}
    kept = read(workflows.sharpen(clouded, pair.out, options=FusionOptions(bands="a, SCL")))[1]
    assert np.array_equal(kept, np.kron(read(clouded[0])[4], np.ones((4, 4))))


def test_masking_without_flags_is_refused(pair):
    options = FusionOptions(clouds="mask")
    refusal(lambda: workflows.sharpen([pair.ms, pair.pan], pair.out, options=options), "no flags")


@pytest.mark.parametrize(
    ("name", "clear", "cloudy"),
    [
        ("QA_PIXEL", [21824, 21952, 30048], [21762, 22280, 23888, 54596]),
        ("Fmask", [0, 64, 96, 16], [2, 4, 8, 66]),
        ("SCL", [2, 4, 6, 11], [3, 8, 9, 10]),
        ("QA60", [0], [1024, 2048]),
    ],
)
def test_each_vendors_flags(tmp_path, name, clear, cloudy):
    from bandfusion.algorithms.files.clouds import clouds_among

    values = np.resize(np.array(clear + cloudy, np.uint16), (8, len(clear + cloudy) * 4))
    rasters = opened(write(tmp_path / "q.tif", values, grid(30), nodata=1, Description=[name]))
    assert np.array_equal(pixels(clouds_among(rasters))[0], np.isin(values, cloudy))
