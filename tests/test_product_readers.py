"""Each vendor's reader, by value, against the formula in the vendor's product guide."""

import made_up_products as made_up
import numpy as np
import pytest
from made_up_products import stored, tag, tags
from osgeo import gdal
from support import grid, refusal
from test_products import edit, epsg, names, opened, pixels

from bandfusion.algorithms.files.bands import Role

RADIANCE = "W/(m2 sr um)"


def assert_values(raster, levels, gains=1, offsets=0, unit=""):
    """It holds gain x count + offset in each band, and its only gap is the first pixel."""
    counts = stored(*levels, side=raster.shape[0]).astype(float)
    counts[:, 0, 0] = np.nan
    expected = counts * np.reshape(gains, (-1, 1, 1)) + np.reshape(offsets, (-1, 1, 1))
    np.testing.assert_allclose(pixels(raster), expected, rtol=1e-6, atol=1e-7)
    assert {band.unit for band in raster.bands} == {unit}


def facts(raster):
    keys = ("platform", "acquisition_time", "sun_azimuth", "sun_elevation")
    platform, time, *sun = map(raster.acquisition.get, keys)
    return platform, time, *map(float, sun)


def test_landsat_level_1_is_reflectance_and_thermal_radiance(tmp_path):
    pan, reflective, thermal = opened(made_up.landsat(tmp_path))
    assert [*map(names, (pan, reflective, thermal))] == ["B8", "B4 B9", "B10"]
    assert_values(pan, [8000], 8e-5, -0.08)
    assert_values(reflective, [4000, 9000], [4e-5, 9e-5], [-0.04, -0.09])
    assert_values(thermal, [10000], 0.01, 1, RADIANCE)
    assert facts(pan) == ("Landsat 9", "2022-02-09T02:03:04Z", 120.5, 40.25)
    assert names(*opened(tmp_path, "msi")) == "B4"  # the cirrus band sees no ground


def test_landsat_level_2_is_not_read_by_its_level_1_factors(tmp_path):
    reflective, thermal = opened(made_up.landsat(tmp_path, level=2))
    assert_values(reflective, [4000], 2.75e-5, -0.2)
    assert_values(thermal, [10000], 0.003, 149, "K")
    assert thermal.bands[0].role is Role.THERMAL
    refusal(lambda: opened(tmp_path, "pan"), "Level 2")


@pytest.mark.parametrize(("level", "offsets"), [("2A", True), ("1C", True), ("1C", False)])
def test_sentinel2_adds_each_bands_offset_before_it_divides(tmp_path, level, offsets):
    rasters = opened(made_up.sentinel2(tmp_path, level, offsets=offsets))
    assert [(names(r), r.shape[0]) for r in rasters] == [("B2 B4", 48), ("B8A B11", 24), ("B1", 8)]
    for raster, ids in zip(rasters, map(np.array, ([1, 3], [8, 11], [0]))):
        assert_values(raster, 2000 + 100 * ids, 1 / 8000, offsets * (-1000 - ids) / 8000)
    assert [band.wavelength for band in rasters[0].bands] == [492.3, 665.0]
    assert rasters[1].bands[1].wavelength == 1610.4
    assert facts(rasters[0]) == ("Sentinel-2B", "2023-08-21T10:00:31Z", 150, 60)
    assert [*map(names, opened(tmp_path, "msi"))] == ["B2 B4", "B8A B11"]


def test_sentinel2s_resampled_copy_has_its_bands_factors(tmp_path):
    made_up.sentinel2(tmp_path)
    (raster,) = opened(next(tmp_path.rglob("*_B02_20m.jp2")))
    assert_values(raster, [2100], 1 / 8000, -1001 / 8000)


def test_maxar_divides_its_factor_by_the_bandwidth(tmp_path):
    pan, ms = opened(made_up.maxar(tmp_path))
    assert (names(pan), names(ms)) == ("PAN", "Blue Green Red NIR")
    assert_values(pan, [500], 0.2, unit=RADIANCE)
    assert_values(ms, [100, 200, 300, 400], [0.2, 0.4, 0.6, 0.8], unit=RADIANCE)
    assert ms.georeference.transform == grid(2)
    assert facts(ms) == ("WV02", "2018-10-01T02:26:04Z", 155.5, 52.5)


def test_maxars_tiles_have_the_rpcs_that_gdal_finds_for_one_file(tmp_path):
    til = made_up.maxar(tmp_path)
    edit(til.with_suffix(".IMD"), "satId", 'productType = "Basic";\nsatId')
    theirs = gdal.Open(str(next(tmp_path.glob("*PAN/*.TIF")))).GetMetadata("RPC")
    place = opened(til, "ms")[0].georeference
    assert place.rpc == {key: text.strip() for key, text in theirs.items()}
    assert place.rpc["LAT_SCALE"] == "10" and place.transform is None


@pytest.mark.parametrize(("old", "new"), [("= Off", "= ACOMP"), ("= 0.05", "= -999")])
def test_maxar_keeps_its_counts_where_the_factors_do_not_hold(tmp_path, old, new):
    imd = made_up.maxar(tmp_path).with_suffix(".IMD")
    edit(imd, old, new)
    assert_values(*opened(imd, "ms"), [100, 200, 300, 400])


@pytest.mark.parametrize(
    ("processing", "gains", "biases", "unit"),
    [
        ("BASIC", [2, 4, 6, 8, 10], [1, 2, 3, 4, 5], RADIANCE),
        ("REFLECTANCE", [10000] * 5, [0.01, 0.02, 0.03, 0.04, 0.05], ""),
        ("DISPLAY", [1] * 5, [0] * 5, ""),
    ],
)
def test_airbus_divides_by_its_gain_and_adds_its_bias(tmp_path, processing, gains, biases, unit):
    pan, ms = opened(made_up.airbus(tmp_path, processing))
    assert (names(pan), names(ms)) == ("PAN", "Blue Green Red NIR")
    assert_values(ms, [100, 200, 300, 400], np.divide(1, gains[:4]), biases[:4], unit)
    assert_values(pan, [500], 1 / gains[4], biases[4], unit)
    assert ms.georeference.transform == (600000, 2, 0, 4000000, 0, -2) and epsg(ms) == 32631
    assert facts(ms) == ("PHR 1A", "2020-01-02T10:30:40.5Z", 160.5, 20.5)


def test_pleiades_counts_its_rpcs_pixels_from_1(tmp_path):
    named = tags(Component=tag("COMPONENT_PATH", href="model.XML"))
    more = tags(RASTER_GEOMETRY="SENSOR", Rational_Function_Model=named)
    dim = made_up.airbus(tmp_path, more=more)
    axes = {"LINE": 4.5, "SAMP": 6.5, "LAT": 45, "LONG": 15, "HEIGHT": 100}
    validity = "".join(tags(**{f"{k}_OFF": v, f"{k}_SCALE": 2 * v}) for k, v in axes.items())
    keys = [f"{axis}_{side}_COEFF" for axis in ("LINE", "SAMP") for side in ("NUM", "DEN")]
    terms = tags(**{f"{key}_{n}": 100 * i + n for i, key in enumerate(keys) for n in range(1, 21)})
    model = tags(Global_RFM=tags(Inverse_Model=terms, RFM_Validity=validity))
    dim.with_name("model.XML").write_text(tags(Dimap_Document=model))
    place = opened(dim, "ms")[0].georeference
    assert [float(place.rpc[f"{axis}_OFF"]) for axis in axes] == [3.5, 5.5, 45, 15, 100]
    assert [float(place.rpc[f"{axis}_SCALE"]) for axis in axes] == [9, 13, 90, 30, 200]
    assert place.rpc["SAMP_NUM_COEFF"].split() == [*map(str, range(201, 221))]
    assert place.transform is None


def test_enmap_has_a_gain_and_an_offset_for_each_band(tmp_path):
    (cube,) = opened(made_up.enmap(tmp_path))
    numbers = np.arange(1, 5)
    assert_values(cube, 100 * numbers, numbers * 1e-4, numbers / 100)
    assert [(b.wavelength, b.fwhm) for b in cube.bands] == [(470, 6), (550, 7), (650, 8), (2200, 9)]
    assert [band.colour for band in cube.bands][::2] == [gdal.GCI_BlueBand, gdal.GCI_RedBand]
    assert facts(cube) == ("EnMAP", "2022-07-24T10:45:26Z", 170.5, 60.5)


def test_prisma_spreads_each_cubes_range_over_16_bits(tmp_path):
    pan, cube = opened(made_up.prisma(tmp_path))
    assert_values(pan, [50000], 0.5 / 65535)
    spectral = [(band.wavelength, band.fwhm) for band in cube.bands]
    assert spectral == [(450, 10), (940, 11), (950, 12), (2200, 8)]
    low, high = np.reshape([[0.125, -0.25] * 2, [1, 1.5] * 2], (2, 4, 1, 1))
    expected = low + stored(10000, 20000, 30000, 40000) * (high - low) / 65535
    expected[:, 0, 0] = expected[:, -1, -1] = np.nan
    np.testing.assert_allclose(pixels(cube), expected, rtol=1e-6)
    assert (pan.georeference.transform, cube.georeference.transform) == (grid(5), grid(30))
    assert epsg(cube) == 32632 and facts(cube) == ("PRISMA", "2024-04-02T10:28:37", 160.5, 40.5)


def test_an_image_files_own_scale_and_flag_come_before_the_metadatas(tmp_path):
    path = made_up.enmap(tmp_path)
    dataset = gdal.Open(str(next(tmp_path.glob("*.TIF"))), gdal.GA_Update)
    dataset.GetRasterBand(1).SetScale(0.5)
    dataset.GetRasterBand(2).SetMetadataItem("bbl", "0")
    del dataset
    bands = [(band.scale, band.offset, band.bad) for band in opened(path)[0].bands]
    assert bands[:2] == [(0.5, 0, False), (2e-4, 0.02, True)]
