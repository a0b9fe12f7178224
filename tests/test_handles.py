"""Threads read one file at once, each through a handle of its own."""

import os
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from support import grid, refusal, write

from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.files import handles, pixels
from bandfusion.algorithms.files.opening import open_dataset
from bandfusion.algorithms.files.reader import open_raster
from bandfusion.algorithms.workflows import Layer

VALUES = np.random.default_rng(0).integers(1, 9000, (2, 256, 256)).astype(np.uint16)
BLOCKS = ["BLOCKXSIZE=64", "BLOCKYSIZE=64"]
TILED = ["TILED=YES", "COMPRESS=DEFLATE", *BLOCKS]
LOSSLESS = ["REVERSIBLE=YES", "QUALITY=100", *BLOCKS]
CORNERS = [Window(0, 0, 64, 64), Window(192, 192, 64, 64)]


@pytest.fixture
def tiled(tmp_path):
    return str(write(tmp_path / "tiled.tif", VALUES, grid(1), options=TILED))


def converted(path, suffix, options=()):
    gdal.Translate(path + suffix, path, creationOptions=list(options))
    return path + suffix


def source_of(layer):
    return open_raster(layer, "ms", Progress(), zero_fill=False).source


def read_together(source, windows=CORNERS):
    """No decoding starts before all have got their handles, so readers that take turns fail."""
    meeting, decode = threading.Barrier(len(windows), timeout=20), handles.Handle.decode

    def after_meeting(*arguments):
        meeting.wait()
        decode(*arguments)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(len(windows)) as threads:
        patch.setattr(handles.Handle, "decode", after_meeting)
        return list(threads.map(source.read, windows))


@pytest.mark.parametrize("suffix", ["", ".vrt"])
def test_two_reads_are_in_flight_at_once(tiled, suffix):
    path = converted(tiled, suffix) if suffix else tiled
    for window, image in zip(CORNERS, read_together(source_of(path))):
        assert (image.data == window.cut(VALUES)).all()


def test_decoded_jpeg_2000_is_read_while_more_is_decoded(tiled, monkeypatch):
    source, decode = source_of(converted(tiled, ".jp2", LOSSLESS)), handles.Handle.decode
    source.read(CORNERS[0])
    images = []

    def after_another_read(*arguments):
        images.append(threads.submit(source.read, CORNERS[0]).result(timeout=20))
        decode(*arguments)

    monkeypatch.setattr(handles.Handle, "decode", after_another_read)
    with ThreadPoolExecutor(1) as threads:
        images.append(source.read(CORNERS[1]))
    np.testing.assert_array_equal([i.data for i in images], [c.cut(VALUES) for c in CORNERS])


def test_each_handle_has_the_mask(tiled):
    dataset = gdal.Open(tiled, gdal.GA_Update)
    dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
    dataset.GetRasterBand(1).GetMaskBand().WriteArray(255 * (VALUES[0] > 4000))
    del dataset
    for window, image in zip(CORNERS, read_together(source_of(tiled))):
        assert (image.valid == window.cut(VALUES[0] > 4000)).all()


def test_each_handle_has_the_open_options(tmp_path):
    path = str(write(tmp_path / "large.tif", VALUES.repeat(2, 1).repeat(2, 2), options=TILED))
    gdal.Open(path, gdal.GA_Update).BuildOverviews("NEAREST", [2])
    source = source_of(Layer(path, open_options=("OVERVIEW_LEVEL=0",)))
    for image in read_together(source, [Window(0, 0, 256, 256)] * 2):
        assert (image.data == VALUES).all()


@pytest.mark.parametrize("suffix", [".vrt", ".jp2", ".png"])
def test_more_threads_than_handles_get_the_right_pixels(tiled, suffix, monkeypatch):
    monkeypatch.setattr(pixels, "_SPOOL_BYTES", 3 * 2 * 64**2 * 2)  # so that cells are dropped
    source = source_of(converted(tiled, suffix, LOSSLESS * (suffix == ".jp2")))
    windows = [Window(*corner, 70, 70) for corner in np.ndindex(180, 180)][::997]
    with ThreadPoolExecutor(8) as threads:
        for window, image in zip(windows, threads.map(source.read, windows)):
            assert (image.data == window.cut(VALUES)).all()


def is_open(path):
    if sys.platform == "linux":
        return any(link.resolve() == Path(path) for link in Path("/proc/self/fd").iterdir())
    try:
        os.rename(path, f"{path}.moved")
    except PermissionError:
        return True
    os.rename(f"{path}.moved", path)
    return False


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not show that a file is open")
def test_all_handles_close_with_their_source(tiled):
    source = source_of(tiled)
    read_together(source)
    assert is_open(tiled)
    del source
    assert not is_open(tiled)


def test_a_file_that_was_replaced_is_not_mixed_with_the_first(tmp_path, monkeypatch):
    path = f"/vsimem/{tmp_path.name}.tif"
    source = source_of(write(path, VALUES, options=TILED))
    gdal.Unlink(path)
    write(path, VALUES // 9, options=TILED)
    decode = handles.Handle.decode

    def while_another_reads(*arguments):
        monkeypatch.setattr(handles.Handle, "decode", decode)
        refusal(lambda: source.read(CORNERS[1]), "has changed")
        decode(*arguments)

    monkeypatch.setattr(handles.Handle, "decode", while_another_reads)
    assert (source.read(CORNERS[0]).data == CORNERS[0].cut(VALUES)).all()
    gdal.Unlink(path)


def test_readers_take_turns_where_a_second_handle_is_unsafe_or_slow(tiled):
    strips = converted(tiled, ".strips.tif")
    netcdf = converted(tiled, ".nc", ["FORMAT=NC4"])
    zipped, warped, mixed = f"/vsizip/{tiled}.zip/a.tif", f"{tiled}.w.vrt", f"{tiled}.mixed.vrt"
    with zipfile.ZipFile(f"{tiled}.zip", "w") as archive:
        archive.write(tiled, "a.tif")
    gdal.Warp(warped, tiled)
    plain = Path(converted(tiled, ".vrt")).read_text()
    Path(mixed).write_text("tiled.tif.nc".join(plain.rsplit("tiled.tif", 1)))
    for source in (tiled, strips, converted(strips, ".vrt"), netcdf, zipped, warped, mixed):
        opened = open_dataset(source, "", "", (), print)
        assert handles.suits_several_handles(*opened) == (source == tiled), source
    assert not handles.suits_several_handles(gdal.Translate("", tiled, format="MEM"), [])
