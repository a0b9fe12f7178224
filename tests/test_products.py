"""Vendors' products: real metadata, with simulated pixels where the samples have none."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_products import write_hdf5
from osgeo import gdal, osr
from support import Log, grid, ground, psnr, read, reduce, refusal, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.settings import Layer
from bandfusion.algorithms.files.bands import Role
from bandfusion.algorithms.files.georeference import spatial_reference
from bandfusion.algorithms.files.naming import identified
from bandfusion.algorithms.files.products import FILE_FILTER, is_product
from bandfusion.algorithms.files.products.images import open_group
from bandfusion.algorithms.files.products.metadata import MAX_BYTES, Metadata, ProductError
from bandfusion.algorithms.files.products.opening import open_any
from bandfusion.algorithms.pipeline.opening import open_layers
from scripts.checkout import ROOT

RED, GREEN, BLUE = gdal.GCI_RedBand, gdal.GCI_GreenBand, gdal.GCI_BlueBand
SCENE = "LC08_L1TP_001002_20200101_20200102_02_T1"


def opened(path, parameter="input", log=None):
    return identified(open_any(path, parameter, (Log() if log is None else log).progress, None))


def names(raster):
    return " ".join(band.name for band in raster.bands)


def pixels(raster):
    image = raster.source.read(Window.whole(raster.shape))
    values = np.where(image.valid, image.data, np.nan)
    for band, gap in image.band_gaps.items():
        values[band, gap] = np.nan
    return values


def counts(values):
    return np.rint(values).astype(np.uint16)


def epsg(raster):
    return int(spatial_reference(raster.georeference.crs).GetAuthorityCode(None))


def copied(data, sample, folder):
    """A copy that can be written to."""
    target = shutil.copytree(
        data / "products" / sample, folder / sample, copy_function=shutil.copyfile
    )
    for path in (target, *target.rglob("*")):
        path.chmod(0o755)
    return target


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


@pytest.fixture
def landsat(tmp_path):
    """A made-up Level-1 folder: B2 to B5, the PAN and one thermal band."""
    folder = tmp_path / SCENE
    folder.mkdir()
    truth = 5000 + 10 * ground(64)
    bands = {**dict(zip((2, 3, 4, 5), reduce(truth, 2))), 8: truth[:3].mean(axis=0)}
    bands[10] = bands[5]
    for number, values in bands.items():
        write(folder / f"{SCENE}_B{number}.TIF", counts(values), grid(15 if number == 8 else 30))
    lines = [
        "GROUP = PRODUCT_CONTENTS",
        f'LANDSAT_PRODUCT_ID = "{SCENE}"',
        *(f'FILE_NAME_BAND_{number} = "{SCENE}_B{number}.TIF"' for number in bands),
        "END_GROUP = PRODUCT_CONTENTS",
        *(f"REFLECTANCE_MULT_BAND_{n} = 2E-05\nREFLECTANCE_ADD_BAND_{n} = -0.1" for n in range(9)),
    ]
    (folder / f"{SCENE}_MTL.txt").write_text("\n".join(lines))
    return folder


def mtl_of(folder):
    return next(folder.glob("*_MTL.txt"))


@pytest.mark.parametrize(
    ("sample", "reflective", "thermal"),
    [
        ("pan/delivered/landsat8_marburg", "B1 B2 B3 B4 B5 B6 B7 B9", "B10 B11"),
        ("pan/delivered/landsat7_marburg", "B1 B2 B3 B4 B5 B7", "B6_VCID_1 B6_VCID_2"),
        ("products/landsat8_c2_l1/*MTL.xml", "B1 B2 B3 B4 B5 B6 B7 B9", "B10 B11"),
        ("products/landsat9_c2_l1_tar/*.tar", "B1 B2 B3 B4 B5 B6 B7 B9", "B10 B11"),
        ("products/landsat7_c2_l1_tar/*.tar", "B1 B2 B3 B4 B5 B7", "B6_VCID_1 B6_VCID_2"),
    ],
)
def test_landsat_level_1(data, sample, reflective, thermal):
    path = next(data.glob(sample))
    rasters = opened(path)
    assert [names(raster) for raster in rasters] == ["B8", reflective, thermal]
    roles = [{band.role for band in raster.bands} for raster in rasters]
    assert roles == [{Role.PAN}, {Role.SPECTRAL}, {Role.THERMAL}]
    by_colour = {band.colour: band.wavelength for band in rasters[1].bands}
    assert [by_colour[c] for c in (RED, GREEN, BLUE)] == pytest.approx([658, 560, 480], abs=5)
    assert 0 < np.nanmedian(pixels(rasters[1])) < 1  # reflectance
    assert 5 < np.nanmedian(pixels(rasters[2])) < 12  # radiance, as at 260 to 315 K
    assert path.is_dir() or str(path) in rasters[0].files
    facts = rasters[0].acquisition
    assert re.fullmatch("Landsat [789]", facts["platform"]) and float(facts["sun_elevation"]) > 20
    assert facts["acquisition_time"][:10].replace("-", "") in facts["product_id"]


def test_landsat_level_2_has_its_own_factors_and_no_pan(data):
    folder = data / "products/landsat8_c2_l2"
    reflective, thermal = opened(folder)
    stored = read(next(folder.glob("*SR_B4.TIF")))[0]
    red = pixels(reflective)[3]
    known = np.isfinite(red)
    assert known.mean() > 0.5 and not known[np.isnan(stored)].any()
    np.testing.assert_allclose(red[known], stored[known] * 2.75e-5 - 0.2, atol=1e-6)
    assert thermal.bands[0].unit == "K" and 250 < np.nanmedian(pixels(thermal)) < 310
    assert refusal(lambda: opened(folder, "pan"), "Level 2", "no panchromatic").parameter == "pan"
    (alone,) = opened(next(folder.glob("*SR_B4.TIF")))
    assert alone.bands == reflective.bands[3:4] and alone.acquisition == reflective.acquisition


def test_one_bundle_as_pan_and_ms_equals_its_band_files(landsat, tmp_path):
    files = [landsat / f"{SCENE}_B{number}.TIF" for number in (8, 2, 3, 4, 5)]
    apart = workflows.pansharpen(files[0], files[1:], tmp_path / "apart.tif")
    whole = workflows.pansharpen(landsat, Layer(str(mtl_of(landsat))), tmp_path / "whole.tif")
    np.testing.assert_array_equal(read(whole), read(apart))
    assert psnr(10 * ground(64), read(whole) - 5000) > 30
    (result,) = opened(whole)
    assert [band.colour for band in result.bands] == [BLUE, GREEN, RED, gdal.GCI_Undefined]
    assert {(band.scale, band.offset) for band in result.bands} == {(2e-5, -0.1)}


@pytest.mark.parametrize("suffix", [".zip", ".tar", ".tar.gz"])
def test_archives_are_read_in_place(landsat, tmp_path, suffix):
    archive = tmp_path / "a {b} é" / f"download{suffix}"
    archive.parent.mkdir()
    if suffix == ".zip":
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
            for path in landsat.iterdir():
                packed.write(path, f"order/{SCENE}/{path.name}")
                packed.write(path, f"__MACOSX/._{path.name}")
    else:
        with tarfile.open(archive, "w:gz" if suffix == ".tar.gz" else "w") as packed:
            for path in landsat.iterdir():
                packed.add(path, path.name)
    for ours, theirs in zip(opened(archive), opened(landsat)):
        np.testing.assert_array_equal(pixels(ours), pixels(theirs))
        assert str(archive) in ours.files
    assert list(archive.parent.iterdir()) == [archive]


def test_no_output_replaces_a_file_of_the_product(landsat):
    thermal = landsat / f"{SCENE}_B10.TIF"
    refusal(lambda: workflows.pansharpen(landsat, landsat, thermal), thermal.name)


def test_a_missing_file_is_named(landsat):
    (landsat / f"{SCENE}_B10.TIF").unlink()
    log = Log()
    assert len(opened(landsat, log=log)) == 2 and log.warned("B10.TIF.*thermal bands are left out")
    (landsat / f"{SCENE}_B4.TIF").rename(landsat / f"{SCENE}_B4.tif")
    assert names(opened(landsat, "ms")[0]) == "B2 B3 B4 B5"
    (landsat / f"{SCENE}_B3.TIF").unlink()
    assert refusal(lambda: opened(landsat, "ms"), "MS layer", f"{SCENE}_B3.TIF").parameter == "ms"
    assert names(opened(landsat, "pan")[0]) == "B8"


def test_what_is_not_one_product_is_refused(landsat, tmp_path):
    shutil.copy(mtl_of(landsat), landsat / "LC08_other_MTL.txt")
    refusal(lambda: opened(landsat), "several products", "LC08_other_MTL.txt")
    assert len(opened(landsat / f"{SCENE}_MTL.txt")) == 3
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04" + bytes(99))
    for path in (tmp_path / "empty", tmp_path / "cut.zip"):
        assert not is_product(path)
        refusal(lambda path=path: opened(path), path.name, "holds no product", "Landsat")
    assert is_product(landsat) and not is_product(landsat / f"{SCENE}_B4.TIF")


@pytest.mark.parametrize(
    "reference", ["../secret.tif", "a/../../secret.tif", "..\\secret.tif", None]
)
def test_a_path_cannot_leave_the_product(landsat, tmp_path, reference):
    secret = shutil.copy(landsat / f"{SCENE}_B4.TIF", tmp_path / "secret.tif")
    edit(mtl_of(landsat), f"{SCENE}_B4.TIF", reference or str(secret))
    refusal(lambda: opened(landsat), "outside the product", "secret.tif")


@given(st.lists(st.sampled_from(["..", ".", "a", "/", "\\", "C:", "vsimem", " "]), max_size=7))
def test_every_accepted_path_lies_under_the_metadata(parts):
    try:
        path = Metadata.of("/product/MTL.txt", {}).file("".join(parts))
    except ProductError:
        return
    assert path.startswith("/product/") and not {"..", ""} & set(path.split("/")[1:])
    assert not {"\\", ":"} & set(path)


def test_a_band_file_cannot_be_a_vrt(landsat, tmp_path):
    band = landsat / f"{SCENE}_B4.TIF"
    gdal.Translate(str(band), str(shutil.move(band, tmp_path / "secret.tif")), format="VRT")
    refusal(lambda: opened(landsat), "damaged", band.name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "document type"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'.encode("utf-16"), "document type"),
        (b"<a>" + b" " * MAX_BYTES + b"</a>", "16 MB"),
        (b"<a><Granule>", "no element found"),
        (b'<?xml version="1.0" encoding="none"?><a/>', "encoding"),
        (b"<a/>", "lists no bands"),
        (b"<a>" + b"<Granule/>" * 5000 + b"</a>", "5,000 entries"),
    ],
    ids=range(7),
)
def test_bad_metadata_is_refused(tmp_path, content, cause):
    (tmp_path / "MTD_MSIL2A.xml").write_bytes(content)
    refusal(lambda: opened(tmp_path), "MTD_MSIL2A.xml", cause)


@pytest.mark.parametrize("factor", ["nan", "1e308", "two"])
def test_a_band_file_outlives_its_products_metadata(landsat, factor):
    edit(mtl_of(landsat), "2E-05", factor)
    refusal(lambda: opened(landsat), "REFLECTANCE_MULT_BAND_2 is no number")
    log = Log()
    (raster,) = opened(landsat / f"{SCENE}_B4.TIF", log=log)
    assert raster.bands[0].scale == 1 and raster.bands[0].colour == RED
    assert log.warned("without the scale")


def test_a_band_file_that_was_converted_keeps_its_values(landsat):
    converted = write(landsat / "new.tif", np.full((32, 32), 0.25, "f"), grid(30))
    path = converted.replace(landsat / f"{SCENE}_B4.TIF")
    assert (pixels(opened(path)[0]) == 0.25).all()
    assert (pixels(opened(landsat, "ms")[0])[2] == 0.25).all()


def test_products_are_found_without_scipy(landsat):
    script = (
        "import sys, scripts.checkout; from bandfusion.algorithms.files import products; "
        "assert products.is_product(sys.argv[1]) and 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, landsat], cwd=ROOT, check=True)
    assert FILE_FILTER.startswith("Products (*_MTL.txt ") and "*.tar.gz" in FILE_FILTER


def test_sentinel2_level_1c(data):
    archive = next((data / "products/sentinel2_l1c_zip").iterdir())
    rasters = opened(archive)
    assert [names(r) for r in rasters] == ["B2 B3 B4 B8", "B5 B6 B7 B8A B11 B12", "B1 B9 B10"]
    assert {(b.scale, b.offset) for r in rasters for b in r.bands} == {(1e-4, 0)}
    inner = next(file for file in rasters[0].files if file.endswith("B04.jp2"))
    red = pixels(rasters[0])[2]
    known = np.isfinite(red)
    assert known.any() and not known[read(inner)[0] == 0].any()
    np.testing.assert_allclose(red[known], read(inner)[0][known] / 1e4, 1e-6)
    assert rasters[0].acquisition["platform"] == "Sentinel-2A" and epsg(rasters[0]) == 32748
    (alone,) = opened(inner)
    assert alone.bands == rasters[0].bands[2:3] and str(archive) in alone.files
    refusal(lambda: opened(archive, "pan"), "no panchromatic", "Sharpen")


def spectra(wavelengths, side=96):
    """Reflectance x 10,000 of one made-up scene, at any wavelengths."""
    return 2 * ground(side, 221)[np.rint((np.array(wavelengths) - 400) / 10).astype(int)]


def sentinel2_level_2a(data, folder):
    """The tile is cut to 96 pixels of 10 m."""
    safe = next(copied(data, "sentinel2_l2a_n0509", folder).iterdir())
    tile = next(safe.rglob("MTD_TL.xml"))
    for full, cut in ((10980, 96), (5490, 48), (1830, 16)):
        edit(tile, f">{full}</N", f">{cut}</N")
    centres = {"01": 443, "02": 490, "03": 560, "04": 665, "05": 705, "06": 740, "07": 783}
    centres.update({"08": 842, "8A": 865, "09": 945, "11": 1610, "12": 2190})
    for name in re.findall("<IMAGE_FILE>(.*?)<", (safe / "MTD_MSIL2A.xml").read_text()):
        band, metres = re.search(r"_B?(\w{2,3})_(\d0)m$", name).groups()
        values = spectra([centres.get(band, 400)])
        values = 1000 + (values if metres == "10" else reduce(values, int(metres) // 10))
        (safe / name).parent.mkdir(parents=True, exist_ok=True)
        write(safe / f"{name}.jp2", counts(values), grid(int(metres)))
    return safe


def test_sentinel2_level_2a(data, tmp_path):
    safe = sentinel2_level_2a(data, tmp_path)
    rasters = opened(safe / "manifest.safe")
    assert [(names(raster), raster.shape[0]) for raster in rasters] == [
        ("B2 B3 B4 B8", 96),
        ("B5 B6 B7 B8A B11 B12", 48),
        ("B1 B9", 16),
    ]
    np.testing.assert_allclose(pixels(rasters[0]), spectra([490, 560, 665, 842]) / 1e4, atol=6e-5)
    blue = rasters[0].bands[0]
    assert (blue.wavelength, blue.fwhm, blue.mtf, rasters[0].nodata) == (492.7, 65, 0.26, 0)
    assert float(rasters[0].acquisition["sun_elevation"]) == pytest.approx(51.5826, abs=1e-4)
    assert names(open_layers(safe, "msi", Log().progress)) == "B2 B3 B4 B5 B6 B7 B8 B8A B11 B12"
    (resampled,) = opened(next(safe.rglob("*_B02_20m.jp2")))
    assert resampled.bands == [blue]
    assert opened(next(safe.rglob("*_SCL_20m.jp2")))[0].bands[0].role is Role.QUALITY


def test_gdals_sentinel2_subdataset(data, tmp_path):
    safe = sentinel2_level_2a(data, tmp_path)
    for path in safe.rglob("*_B0?_10m.jp2"):
        values = counts(read(path))
        values[:, :, :10] = 0
        write(path, values, grid(10))
    source = gdal.Open(str(safe / "MTD_MSIL2A.xml")).GetSubDatasets()[0][0]
    (raster,) = opened(source)
    assert names(raster) in ("B4 B3 B2 B8", "B4 B3 B2 B8 AOT WVP")  # by GDAL's version
    assert all(band.role is Role.QUALITY for band in raster.bands[4:])
    values = pixels(raster)[:4]
    expected = spectra([665, 560, 490, 842]) / 1e4
    np.testing.assert_allclose(values[..., 10:], expected[..., 10:], atol=6e-5)
    assert np.isnan(values[..., :10]).all()
    next(safe.rglob("*_B03_10m.jp2")).unlink()
    refusal(lambda: opened(source), "B03_10m.jp2")


def image_files(dim):
    return [
        dim.parent / name for name in re.findall('DATA_FILE_PATH href="(.*?)"', dim.read_text())
    ]


def pleiades(data, sample, folder):
    """Its files hold red, green, blue and near infrared; only the metadata places them."""
    bundle, truth = copied(data, sample, folder), ground(96)
    write(image_files(next(bundle.glob("*_P_*/DIM*")))[0], counts(truth.mean(axis=0)))
    write(image_files(next(bundle.glob("*_MS_*/DIM*")))[0], counts(reduce(truth[[2, 1, 0, 3]])))
    return bundle, truth


def test_pleiades_comes_out_with_blue_first(data, tmp_path):
    bundle, truth = pleiades(data, "pleiades_bundle_ortho", tmp_path)
    for path in (bundle, bundle / "VOL_PHR.XML", *bundle.glob("*/DIM*")):
        pan, ms = opened(path)
        assert (names(pan), names(ms)) == ("PAN", "Blue Green Red NIR")
    np.testing.assert_allclose(pixels(ms)[0], counts(reduce(truth))[0] / 8.85, 1e-6)
    assert ms.georeference.transform == (593407, 2, 0, 2035557, 0, -2) and epsg(ms) == 32618
    assert pan.georeference.transform == (593406.75, 0.5, 0, 2035557.75, 0, -0.5)
    assert ms.acquisition["sun_elevation"].startswith("72.9097")
    fused = read(workflows.pansharpen(bundle, bundle, tmp_path / "out.tif"))
    assert np.nanmean(fused, axis=(1, 2)) == pytest.approx(truth.mean(axis=(1, 2)), rel=0.01)
    (alone,) = opened(next(bundle.glob("*_MS_*/*.JP2")))
    assert names(alone) == "Red Green Blue NIR" and alone.bands[2] == ms.bands[0]


def test_pleiades_in_sensor_geometry_has_its_rpcs(data, tmp_path):
    bundle, _ = pleiades(data, "pleiades_bundle_primary", tmp_path)
    places = [raster.georeference for raster in opened(bundle)]
    assert [place.transform for place in places] == [None, None]
    # DIMAP counts pixels from 1, and GDAL from 0.
    assert [float(p.rpc["SAMP_OFF"]) for p in places] == pytest.approx([16411.5, 4103])


def test_pleiades_neo_joins_its_tiles_and_its_two_files(data, tmp_path):
    bundle = copied(data, "pleiades_neo_bundle", tmp_path)
    dim = next(bundle.glob("*MS-FS/DIM*"))
    edit(dim, '"7680"', '"16"')
    truth = counts(ground(48, 6))[:, :40, :24]
    for path in image_files(dim):
        kind, row, col = re.search(r"(RGB|NED)_R(\d)C(\d)", path.name).groups()
        window = Window(16 * int(row) - 16, 16 * int(col) - 16, 16, 16)
        write(path, window.cut(truth[[3, 2, 1] if kind == "RGB" else [5, 4, 0]]))
    (ms,) = opened(bundle, "ms")
    assert names(ms) == "DeepBlue Blue Green Red RedEdge NIR" and epsg(ms) == 32622
    scales = np.array([band.scale for band in ms.bands])
    assert scales[3] == 1 / 7.97 and ms.bands[3].wavelength == (619 + 690) / 2
    np.testing.assert_allclose(pixels(ms), truth * scales[:, None, None], 1e-6)
    path.unlink()
    refusal(lambda: opened(bundle, "ms"), path.name)


def maxar(data, sample, folder, truth):
    """The sample's MS in two tiles that overlap, and a PAN in the order's other folder."""
    mul = copied(data, sample, folder).rename(folder / "order_P003_MUL")
    imd, pan_folder = next(mul.glob("*.IMD")), folder / "order_P003_PAN"
    ms, lines = counts(reduce(truth)), ["numTiles = 2;"]
    for number, col in ((1, 0), (2, 12)):
        tile = write(mul / imd.name.replace("BS-", f"BS_R1C{number}-"), ms[..., col : col + 14])
        tile = tile.rename(tile.with_suffix(".TIF"))
        lines += [f"BEGIN_GROUP = TILE_{number}", f'\tfilename = "{tile.name}";']
        lines += [f"\tULColOffset = {col};", "\tULRowOffset = 0;", f"\tLRColOffset = {col + 11};"]
        lines += ["\tLRRowOffset = 23;", f"END_GROUP = TILE_{number}"]
    imd.with_suffix(".TIL").write_text("\n".join([*lines, "END;"]))
    pan_folder.mkdir()
    pan = pan_folder / imd.name.replace("-M1BS", "-P1BS")
    text = re.sub(r"BEGIN_GROUP = BAND_(?!B\b)(\w+)\b.*?BAND_\1\b", "", imd.read_text(), flags=re.S)
    pan.write_text(text.replace("BAND_B", "BAND_P"))
    write(pan.with_suffix(".TIF"), counts(truth.mean(axis=0)))
    return imd


@pytest.mark.parametrize(
    ("sample", "bands", "pan_mtf"),
    [
        ("worldview2_basic1b_ms", "Blue Green Red NIR", 0.11),
        ("worldview3_basic1b_ms", "Coastal Blue Green Yellow Red RedEdge NIR NIR2", 0.14),
    ],
)
def test_maxar_finds_the_pan_beside_the_ms(data, tmp_path, sample, bands, pan_mtf):
    truth = ground(96, len(bands.split()))
    imd = maxar(data, sample, tmp_path, truth)
    for path in (tmp_path, imd, imd.with_suffix(".TIL"), next(tmp_path.glob("*PAN/*.IMD"))):
        pan, ms = opened(path)
        assert (pan.bands[0].mtf, names(ms)) == (pan_mtf, bands)
    factors = re.findall(r"absCalFactor = (.*);\s+effectiveBandwidth = (.*);", imd.read_text())
    scales = np.array([float(factor) / float(width) for factor, width in factors])
    np.testing.assert_allclose(pixels(ms), counts(reduce(truth)) * scales[:, None, None], 1e-6)
    assert ms.bands[bands.split().index("NIR")].wavelength == pytest.approx(831, abs=1)
    assert float(ms.georeference.rpc["LONG_OFF"]) == pytest.approx(119.9, abs=0.1)
    shutil.rmtree(tmp_path / "order_P003_PAN")
    refusal(lambda: opened(imd, "pan"), "no PAN beside it")


def test_enmap_with_sentinel2_is_two_paths(data, tmp_path):
    archive = next((data / "products/enmap_l2a_zip").iterdir())
    refusal(lambda: opened(archive), "damaged", "SPECTRAL_IMAGE.TIF")
    with zipfile.ZipFile(archive) as packed:
        name = next(name for name in packed.namelist() if name.endswith("METADATA.XML"))
        metadata = tmp_path / packed.extract(name, tmp_path)
    centres = [*map(float, re.findall("<wavelengthCenterOfBand>(.*?)<", metadata.read_text()))]
    truth = spectra(centres)
    cube = str(metadata).replace("METADATA.XML", "SPECTRAL_IMAGE_COG.tiff")
    write(cube, np.rint(reduce(truth, 3)).astype(np.int16), grid(30))
    (hsi,) = opened(metadata.parent)
    assert [band.wavelength for band in hsi.bands] == centres and len(centres) == 218
    assert (hsi.bands[0].fwhm, hsi.bands[0].scale) == (6.93, 1e-4)
    assert opened(cube)[0].bands == hsi.bands
    safe = sentinel2_level_2a(data, tmp_path)
    settings = workflows.CnbtdSettings(iterations=2)
    result = workflows.cnbtd(metadata, safe, tmp_path / "out.tif", settings=settings)
    cubic = gdal.Translate("", cube, format="MEM", width=96, height=96, resampleAlg="cubic")
    assert psnr(truth, read(result.output)) > psnr(truth, cubic.ReadAsArray()) + 10
    sharpened = read(workflows.sharpen(metadata, tmp_path / "out.img", guide=safe))
    assert psnr(truth, sharpened) > psnr(truth, cubic.ReadAsArray()) + 10


def test_prisma(data, tmp_path):
    sample = next((data / "products/prisma_l2d_attributes").iterdir())
    dump = json.loads(sample.read_text())["expectedContent"]
    attributes = {
        "Product_StartTime": "2024-04-02T10:28:37.932000",
        "Epsg_Code": 32632.0,
        "Sun_zenith_angle": 49.5,
        # The centres of 16 x 12 pixels, from the sample's own first one.
        "Product_ULcorner_easting": 547467.5,
        "Product_ULcorner_northing": 5953052.5,
        "Product_LRcorner_easting": 547467.5 + 15 * 30,
        "Product_LRcorner_northing": 5953052.5 - 11 * 30,
        "L2ScalePanMin": 0.0,
        "L2ScalePanMax": 1.0,
    }
    pan = spectra([450, 550, 650]).mean(axis=0)[:72]
    arrays = {"HDFEOS/SWATHS/PRS_L2D_PCO/Data Fields/Cube": counts(pan * 6.5535)}
    for cube, slots, low, high in (("Vnir", 66, 0.0, 1.0), ("Swir", 173, -0.25, 0.75)):
        centres, widths = np.zeros((2, slots))
        for band in (band for band in dump["bands"] if f"{cube}_Rrs" in band["name"]):
            slot = int(band["name"].rpartition("_")[2]) - 1
            centres[slot], widths[slot] = band["spectralWavelength"], band["spectralBandwidth"]
        attributes[f"List_Cw_{cube}"], attributes[f"List_Fwhm_{cube}"] = [*centres], [*widths]
        attributes[f"L2Scale{cube}Min"], attributes[f"L2Scale{cube}Max"] = low, high
        values = reduce(spectra(centres.clip(400))[:, :72], 6) / 1e4
        stored = counts((values - low) / (high - low) * 65535) * (centres > 0)[:, None, None]
        stored[:, 0] = 0
        name = f"HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/{cube.upper()}_Cube"
        arrays[name] = stored.transpose(1, 0, 2)
    path = tmp_path / "PRS_L2D_STD_20240402102837_20240402102842_0001.he5"
    write_hdf5(path, attributes, arrays)
    archive = shutil.make_archive(str(tmp_path / "download"), "zip", tmp_path, path.name)
    for source in (path, archive):
        fine, coarse = opened(source)
        wavelengths = [band.wavelength for band in coarse.bands]
        assert len(wavelengths) == 234 and wavelengths == sorted(wavelengths)
        assert (wavelengths[0], coarse.bands[0].fwhm) == (406.9934, 11.3522)
        values, expected = pixels(coarse), reduce(spectra(wavelengths)[:, :72], 6) / 1e4
        np.testing.assert_allclose(values[:, 1:], expected[:, 1:], atol=2e-5)
        assert np.isnan(values[:, 0]).all()
    window = Window(5, 9, 20, 30)
    np.testing.assert_allclose(fine.source.read(window).data[0], window.cut(pan) / 1e4, atol=2e-5)
    assert coarse.acquisition["sun_elevation"] == "40.5000"
    # The sample's own latitudes, for a pixel of each image, to within half a metre.
    latitudes = {band["name"]: band["expectedPixels"][0] for band in dump["bands"]}
    degrees = osr.SpatialReference()
    degrees.SetWellKnownGeogCS("WGS84")
    for raster, name in ((fine, "PCO_Latitude"), (coarse, "HCO_Latitude")):
        point, place = latitudes[name], raster.georeference
        x, y, _ = place.matrix @ (point["x"] + 0.5, point["y"] + 0.5, 1)
        change = osr.CoordinateTransformation(spatial_reference(place.crs), degrees)
        assert change.TransformPoint(x, y)[0] == pytest.approx(point["value"], abs=4e-6)
    output = workflows.pansharpen(path, path, tmp_path / "out.tif", method="gsa")
    assert read(output).shape == (234, 72, 96)
    cut = tmp_path / "PRS_L2D_cut.he5"
    cut.write_bytes(path.read_bytes()[:20_000])
    refusal(lambda: opened(cut), "damaged", cut.name)


def test_degrade_takes_a_products_reflective_bands(landsat, tmp_path):
    assert names(opened(workflows.degrade(landsat, tmp_path / "out.tif", 2))[0]) == "B2 B3 B4 B5"


def test_a_result_in_counts_is_scored_against_a_products_reflectance(landsat, tmp_path):
    stored = np.concatenate([read(landsat / f"{SCENE}_B{n}.TIF") for n in (2, 3, 4, 5)])
    for values in (counts(stored), stored * 2e-5 - 0.1):
        result = write(tmp_path / "result.tif", values, grid(30))
        assert workflows.quality(landsat, result, 2).overall["ERGAS"] < 1e-3


def test_mss_is_not_taken_for_the_tm_on_its_satellite(landsat):
    mtl = mtl_of(landsat)
    mtl.write_text(f'SPACECRAFT_ID = "LANDSAT_5"\nSENSOR_ID = "MSS"\n{mtl.read_text()}')
    edit(mtl, f'ID = "{SCENE}"', 'ID = "LM05"')
    band = opened(landsat, "ms")[0].bands[0]
    assert (band.name, band.wavelength, band.scale) == ("B2", None, 2e-5)


def test_tanagers_lists_in_hdf5(tmp_path):
    name, path = "HDFEOS/GRIDS/HYP/Data Fields/surface_reflectance", tmp_path / "tanager.h5"
    lists = {"wavelengths": [450.0, 650, 850], "fwhm": [5.0, 6, 7], "good_wavelengths": [1.0, 0, 1]}
    write_hdf5(path, lists, {name: np.ones((3, 8, 8), np.uint16)}, on_array=True)
    (raster,) = opened(f'HDF5:"{path}"://{name.replace(" ", "_")}')
    found = [(band.wavelength, band.fwhm, band.bad) for band in raster.bands]
    assert found == [(450, 5, False), (650, 6, True), (850, 7, False)]


def test_the_manuals_reader_works(tmp_path):
    example = re.search("def read.*?(?=```)", (ROOT / "docs/products.md").read_text(), re.S)[0]
    scope = dict(vars(import_module("bandfusion.algorithms.files.products.landsat")))
    exec(example, scope)
    write(tmp_path / "red.tif", np.full((8, 8), 3, np.uint16), grid(2))
    (tmp_path / "a.xml").write_text(
        "<a><Satellite>WV02</Satellite>"
        "<Band><Name>Red</Name><Gain>2</Gain><File>red.tif</File></Band></a>"
    )
    (group,) = scope["read"](str(tmp_path / "a.xml")).groups
    raster = open_group(group, Layer("", "a"), "ms", Log().progress, None)
    assert raster.bands[0].wavelength == 659 and (pixels(raster) == 6).all()
