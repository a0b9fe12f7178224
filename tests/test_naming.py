"""Telling the bands of plain files, and matching them to presets."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal
from support import Log, grid, refusal, spectral_tags, write

from bandfusion.algorithms.core.sensors import SENSORS, Clue
from bandfusion.algorithms.files.bands import Role
from bandfusion.algorithms.files.naming import band_gains, identified, preset_bands
from bandfusion.algorithms.files.reader import open_raster

RED, GREEN, BLUE, NONE = gdal.GCI_RedBand, gdal.GCI_GreenBand, gdal.GCI_BlueBand, gdal.GCI_Undefined


@pytest.fixture
def layer(tmp_path):
    def make(name="image.tif", bands="", count=1, dtype=np.uint16, **per_band):
        if bands:
            per_band["Description"], count = bands.split(), len(bands.split())
        path = write(tmp_path / name, np.ones((count, 8, 8), dtype), grid(10), **per_band)
        return open_raster(path, "ms", Log().progress)

    return make


def alone(raster, sensor="auto"):
    return identified([raster], sensor)[0]


def wavelengths(*rasters):
    return [band.wavelength for raster in rasters for band in raster.bands]


@pytest.mark.parametrize(
    ("name", "band", "wavelength", "role"),
    [
        ("T32UMU_20200101T102421_B8A_20m.jp2", "B8A", 864.5, Role.SPECTRAL),
        ("T32UMU_20200101T102421_B11.jp2", "B11", 1613.5, Role.SPECTRAL),
        ("B02_10m.tif", "B2", 492, Role.SPECTRAL),
        ("2023-06-01_Sentinel-2_L2A_B05_(Raw).tiff", "B5", 704.5, Role.SPECTRAL),
        ("B02.tif", "", None, None),
        ("msk_B04.tif", "", None, None),
        ("ortho_red_edge.tif", "", None, Role.SPECTRAL),
        ("LC08_L1TP_195025_20130707_20170503_01_T1_B4.TIF", "B4", 654.5, Role.SPECTRAL),
        ("LE07_L1TP_195025_20010730_20170204_01_T1_B4.TIF", "B4", 835, Role.SPECTRAL),
        ("LC08_L1TP_195025_20130707_20170503_01_T1_B8.TIF", "PAN", 589.5, Role.PAN),
        ("LC08_L1TP_195025_20130707_20170503_01_T1_B11.TIF", "B11", 12005, Role.THERMAL),
        ("LC09_L2SP_098084_20220503_20220508_02_T1_ST_B10.TIF", "B10", 10895, Role.THERMAL),
        ("HLS.L30.T32UMU.2020001T102421.v2.0.B05.tif", "B5", 864.5, Role.SPECTRAL),
        ("LC08_L2SP_098084_20210503_20210508_02_T1_QA_PIXEL.TIF", "", None, Role.QUALITY),
        ("T32UMU_20200101T102421_SCL_20m.jp2", "", None, Role.QUALITY),
        ("MSK_DETFOO_B02.jp2", "", None, Role.QUALITY),
        ("pan.tif", "", None, Role.PAN),
        ("B4.tif", "", None, None),
        ("B11.tif", "", None, None),
        ("sur_refl_b02.tif", "", None, None),
        ("japan.tif", "", None, None),
        ("LC08_ndvi.tif", "", None, None),
    ],
)
def test_a_band_file_is_known_by_its_name(layer, name, band, wavelength, role):
    (found,) = alone(layer(name)).bands
    assert (found.name, found.wavelength, found.role) == (band, wavelength, role)


@pytest.mark.parametrize(
    ("bands", "expected"),
    [
        ("B2 B3 B4 B8", [None] * 4),
        ("B1 B2 B3 B4 B5 B6 B7 B8 B9 B10 B11 B12", [None] * 12),
        ("B3 B11 B12", [560, 1613.5, 2199.5]),
        ("B03 B04 B08 SCL", [560, 664.5, 835, None]),
        # HLS's Landsat bands, and ASTER's.
        ("B02 B03 B04 B05 B06 B07", [None] * 6),
        ("B02 B04", [None] * 2),
        ("B01 B02 B3N B04 B08", [None] * 5),
        ("B04 B05 B06 B07 B08 B09", [None] * 6),
        ("B11 B12", [None] * 2),
        # STAC's common names: Sentinel-2's, any Landsat's, and a drone's.
        ("red nir nir08 swir16", [664.5, 835, 864.5, 1613.5]),
        ("red nir08 swir16", [None] * 3),
        ("red rededge1 nir", [None] * 3),
        ("SR_B4 SR_B5", [None] * 2),
        ("SR_B4 SR_B6 QA_PIXEL", [654.5, 1609, None]),
        ("B02 B03 B40", [None] * 3),
    ],
)
def test_names_must_settle_the_sensor(layer, bands, expected):
    assert wavelengths(alone(layer(bands=bands))) == expected


def test_layers_given_together_settle_each_other(layer):
    fine, coarse = layer("a.tif", "B2 B3 B4 B8"), layer("b.tif", "B5 B8A B11")
    told = identified([fine, coarse])
    assert wavelengths(*told) == [492, 560, 664.5, 835, 704.5, 864.5, 1613.5]
    assert [band.colour for band in told[0].bands] == [BLUE, GREEN, RED, NONE]
    assert band_gains(told[1], "auto") == [0.38, 0.33, 0.22]
    # Two B5s are two images, and the first may be Landsat's.
    assert wavelengths(identified([layer("c.tif", "B4 B5"), coarse])[0]) == [None, None]
    cube = identified([layer(f"B{number:02}.tif") for number in range(1, 21)])
    assert not any(wavelengths(*cube))


def test_colour_names_give_colour_tags(layer):
    assert [b.colour for b in alone(layer(bands="NIR R G B")).bands] == [
        NONE,
        RED,
        GREEN,
        BLUE,
    ]
    assert {b.colour for b in alone(layer(bands="a b")).bands} == {NONE}


def test_roles_from_names_and_units(layer):
    quality = "SCL QA_PIXEL QA60 MSK_CLDPRB CLD AOT WVP SR_QA_AEROSOL ST_QA cloud_mask dataMask"
    assert {band.role for band in alone(layer(bands=quality)).bands} == {Role.QUALITY}
    mixed = layer(bands="ST_B10 LWIR a b Panchromatic aqua", UnitType=["", "", "K", "°C", "", ""])
    assert [band.role for band in alone(mixed).bands] == [*[Role.THERMAL] * 4, Role.PAN, None]


def test_indices_angles_and_heights_are_ancillary(layer):
    added = "NDVI mndwi NBR EVI2 sun_zenith view_azimuth_mean SZA DEM elevation VV"
    roles = [band.role for band in alone(layer(bands=f"x y {added}")).bands]
    assert roles == [None, None, *[Role.ANCILLARY] * 10]
    # In a known sensor's stack, so is any name that is no band's.
    assert alone(layer(bands="B4 B8 B8A nd")).bands[3].role is Role.ANCILLARY
    assert alone(layer(bands="red green blue nd")).bands[3].role is None


def test_a_preset_is_never_matched_by_count_against_the_layer(layer):
    def matched(sensor, **settings):
        return " ".join(band.name for band in preset_bands(layer(**settings), sensor))

    assert matched("quickbird", count=4) == "Blue Green Red NIR"
    assert matched("pleiades", count=4) == "Red Green Blue NIR"
    assert matched("pleiades", bands="B G R NIR") == "Blue Green Red NIR"
    assert matched("pleiades", bands="b1 b2 b3 b4") == "Red Green Blue NIR"
    assert matched("sentinel2", bands="red green blue nir") == "B4 B3 B2 B8"
    tags = [RED, GREEN, BLUE, NONE]
    assert matched("ikonos", count=4, ColorInterpretation=tags) == "Red Green Blue NIR"
    assert matched("sentinel2", count=2, Metadata=spectral_tags([865, 842])) == "B8A B8"
    numbered = {"bands": "B1 B2 B3 B4", "Metadata": spectral_tags([490, 560, 665, 842])}
    assert matched("sentinel2", **numbered) == "B2 B3 B4 B8"
    for wrong in ({"bands": "B5 B6 B7 B8A"}, {"count": 4, "Metadata": spectral_tags([1610] * 4)}):
        refusal(lambda wrong=wrong: matched("quickbird", **wrong), "do not fit", "QuickBird")
    subdataset = alone(layer(bands="B4 B3 B2 B8 AOT WVP"))
    assert band_gains(subdataset, "sentinel2") == [0.24, 0.28, 0.26, 0.26, 0.3, 0.3]


def test_a_preset_describes_only_what_fits_it(layer):
    files = [layer(f"{name}.tif") for name in ("w", "x", "y", "z")]
    assert wavelengths(*identified(files, "landsat8")) == [482.5, 561.5, 654.5, 864.5]
    assert wavelengths(alone(files[0], "landsat8")) == [None]
    assert wavelengths(alone(layer(count=5), "landsat8")) == [None] * 5
    assert wavelengths(alone(layer(bands="B05 B8A"), "landsat8")) == [704.5, 864.5]
    assert wavelengths(alone(layer(bands="B05 B06"), "landsat8")) == [864.5, 1609]
    with_heat = alone(layer(count=4, UnitType=["", "", "", "K"]), "landsat8")
    assert wavelengths(with_heat) == [None] * 4
    # GDAL tags any three bands of 8 bits as red, green and blue.
    assert wavelengths(alone(layer("LC08_stack.tif", count=3, dtype=np.uint8))) == [None] * 3


@given(st.sampled_from(sorted(SENSORS)), st.randoms(use_true_random=False))
def test_any_of_a_presets_bands_are_found_in_any_order(key, random):
    sensor = SENSORS[key]
    bands = [band for band in sensor.bands.values() if band.name != "PAN"]
    bands = random.sample(bands, random.randint(2, len(bands)))
    assert sensor.match([Clue(band.name) for band in bands], by_count=True) == bands
    assert sensor.match([Clue("", band.centre) for band in bands], by_count=True) == bands


TANAGER = {"wavelengths": "450 650 850 ", "fwhm": "5 6 7 ", "good_wavelengths": "1 0 1 "}


@pytest.mark.parametrize(
    ("items", "domain", "name", "expected"),
    [
        ({"center_wavelength": "0.65", "full_width_half_max": "0.04"}, "", "", (650, 40)),
        ({"gee-wavelength": "0.630-0.670 μm"}, "", "", (650, 40)),
        ({"gee-wavelength": "650nm (S2A) / 651nm (S2B)"}, "", "", (650, None)),
        ({"Wavelength": "0.650", "Wavelength_unit": "micrometers"}, "FORCE", "", (650, None)),
        ({"WAVELENGTH": "650", "WAVELENGTH_UNIT": "nm", "BANDWIDTH": "30"}, "", "", (650, 30)),
        ({"wavelength": "6.5e2 nm"}, "", "", (650, None)),
        (TANAGER, "", "", (650, 6)),
        ({}, "", "Band 2 - 650 nm", (650, None)),
        ({}, "", "B4 10m", (None, None)),
    ],
)
def test_wavelengths_as_other_programs_write_them(tmp_path, items, domain, name, expected):
    path = write(tmp_path / "image.tif", np.ones((3, 8, 8), np.uint16), Description=["", name, ""])
    dataset = gdal.Open(str(path), gdal.GA_Update)
    dataset.GetRasterBand(2).SetMetadata(items, domain)
    del dataset
    band = open_raster(path, "ms", Log().progress).bands[1]
    assert (band.wavelength, band.fwhm) == pytest.approx(expected)
    assert band.bad == (items is TANAGER)


def test_a_plain_file_tells_its_acquisition(tmp_path):
    path = write(tmp_path / "export.tif", np.ones((2, 8, 8), np.uint16), Description=["B4", "B5"])
    assert open_raster(path, "ms", Log().progress).acquisition == {}
    dataset = gdal.Open(str(path), gdal.GA_Update)
    dataset.SetMetadata({"SPACECRAFT_ID": "LANDSAT_8", "DATE_ACQUIRED": "2020-01-01", "A": "b"})
    del dataset
    raster = open_raster(path, "ms", Log().progress)
    assert raster.acquisition == {"acquisition_time": "2020-01-01", "platform": "LANDSAT_8"}
    assert wavelengths(alone(raster)) == [654.5, 864.5]
