"""Files whose windows are dear are decoded once. Reads are counted in bytes, by the system."""

import gzip
import sys
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal, gdal_array
from support import file_size_limit, refusal

from bandfusion.algorithms.core.errors import CancelledError
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.image import scattered_windows
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.files import handles, pixels, unpacking
from bandfusion.algorithms.files.reader import open_raster

ONE_STRIP = ["COMPRESS=LZW", "BLOCKYSIZE=2100"]
TILES = ["REVERSIBLE=YES", "QUALITY=100", "BLOCKXSIZE=256", "BLOCKYSIZE=256"]
FORMS = {
    "bytes in one strip": ("tif", "uint8", 1, ONE_STRIP),
    "bands of bytes in one strip each": ("tif", "uint8", 2, [*ONE_STRIP, "INTERLEAVE=BAND"]),
    "words in one strip": ("tif", "uint16", 2, ONE_STRIP),
    "png": ("png", "uint16", 3, ["ZLEVEL=1"]),
    "jpeg 2000": ("jp2", "uint16", 1, TILES),
    **{order: ("img", "int16", 3, [f"INTERLEAVE={order}"]) for order in ("BIL", "BIP", "BSQ")},
}


@pytest.fixture(autouse=True)
def _as_if_large(monkeypatch):
    monkeypatch.setattr(handles, "CACHE_BYTES", 0)
    monkeypatch.setattr(pixels, "CACHE_BYTES", 0)
    monkeypatch.setattr(pixels, "_STRIP_BYTES", 2**18)
    monkeypatch.setattr(unpacking, "_LARGE_STRIP", 2**18)


def noise(bands, dtype):
    return np.random.default_rng(0).integers(1, 250, (bands, 2100, 300)).astype(dtype)


def saved(path, values, options=()):
    driver = {".tif": "GTiff", ".png": "PNG", ".jp2": "JP2OpenJPEG", ".img": "ENVI"}[path.suffix]
    gdal.Translate(str(path), gdal_array.OpenArray(values), format=driver, creationOptions=options)
    if driver == "ENVI":
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
        with path.with_suffix(".hdr").open("a") as header:
            header.write("file compression = 1\n")
    return path


def bytes_read():
    if sys.platform != "linux":
        pytest.skip("needs Linux's count of the bytes read")
    return int(Path("/proc/self/io").read_text().split()[1])


def one_pass(path):
    """The bytes of decoding a file once. For each tile of JPEG 2000, headers are read too."""
    if path.suffix != ".jp2":
        return path.stat().st_size
    before = bytes_read()
    gdal.Open(str(path)).ReadAsArray()
    return bytes_read() - before


def read_in_any_order(source, values):
    before = bytes_read()
    for window in scattered_windows(Window.whole(source.shape), 100):
        wide = window.padded(20, source.shape)
        assert (source.read(wide).data == wide.cut(values)).all()
    return bytes_read() - before


@pytest.mark.parametrize("behind_a_vrt", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_is_read_once(tmp_path, form, behind_a_vrt):
    suffix, dtype, bands, options = FORMS[form]
    values = noise(bands, dtype)
    layer = path = saved(tmp_path / f"image.{suffix}", values, options)
    if behind_a_vrt:
        layer = tmp_path / "image.vrt"
        gdal.Translate(str(layer), str(path))
    source = open_raster(layer, "ms", Progress()).source
    assert 0.5 < read_in_any_order(source, values) / one_pass(path) < 1.5


def test_blocks_that_no_longer_fit_are_decoded_again(tmp_path, monkeypatch):
    monkeypatch.setattr(pixels, "_SPOOL_BYTES", 6 * 256**2 * 2)
    values = noise(1, "uint16")[:, :1100]
    path = saved(tmp_path / "image.jp2", values, TILES)
    source = open_raster(path, "ms", Progress()).source
    assert read_in_any_order(source, values) > 2 * one_pass(path)


def test_alpha_and_a_transparent_colour_still_mask(tmp_path):
    values = noise(4, "uint8")
    values[3] = 255
    values[:, 1500:, :100] = 0
    alpha = saved(tmp_path / "alpha.png", values)
    keyed = gdal_array.OpenArray(values[:3])
    keyed.SetMetadataItem("NODATA_VALUES", "0 0 0")
    gdal.GetDriverByName("PNG").CreateCopy(str(tmp_path / "keyed.png"), keyed)
    for path in (alpha, tmp_path / "keyed.png"):
        source = open_raster(path, "ms", Progress(), zero_fill=False).source
        image = source.read(Window.whole(source.shape))
        assert (image.valid == values[3].astype(bool)).all() and (image.data == values[:3]).all()


def test_a_full_temporary_folder_and_a_cancel_stop_the_unpacking(tmp_path):
    path, corner = saved(tmp_path / "image.png", noise(1, "uint8")), Window(0, 0, 8, 8)
    with pytest.raises(CancelledError):
        open_raster(path, "ms", Progress(cancelled=lambda: True)).source.read(corner)
    source = open_raster(path, "ms", Progress()).source
    with file_size_limit(300_000):
        refusal(lambda: source.read(corner), "image.png", "cannot be unpacked")
    assert source.read(corner).data.all()


def test_a_truncated_jpeg_is_refused_and_not_read_as_grey(tmp_path):
    path = tmp_path / "image.jpg"
    gdal.Translate(str(path), gdal_array.OpenArray(noise(1, "uint8")))
    path.write_bytes(path.read_bytes()[:-5000])
    corner = Window(0, 0, 8, 8)
    refusal(lambda: open_raster(path, "ms", Progress()).source.read(corner), "corrupt")


def test_a_gzipped_file_is_read_without_a_note_being_left_beside_it(tmp_path):
    path = saved(tmp_path / "image.img", noise(1, "uint8"))
    before = set(tmp_path.iterdir())
    open_raster(path, "ms", Progress()).source.read(Window(0, 0, 8, 8))
    assert set(tmp_path.iterdir()) == before
