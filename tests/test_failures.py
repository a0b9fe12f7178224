"""Refusals, and what a failed, cancelled or killed run leaves behind."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from osgeo import gdal
from support import PanScene, file_size_limit, grid, leftovers, read, refusal, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.workflows import (
    CancelledError,
    FusionOptions,
    Progress,
    Tiling,
)
from scripts.checkout import ROOT


@pytest.fixture
def earlier(pair):
    """An earlier output, which must outlive whatever the test does."""
    pair.out.write_bytes(b"earlier")
    yield pair
    assert pair.out.read_bytes() == b"earlier" and not leftovers(pair.folder)


def refused(scene, *words, pan=None, ms=None, out=None, **options):
    return refusal(
        lambda: workflows.pansharpen(
            pan or scene.pan, ms or scene.ms, out or scene.out, options=FusionOptions(**options)
        ),
        *words,
    )


def test_swapped_layers(earlier, cube):
    assert (
        refused(earlier, "PAN layer 'ms.tif'", "swapped", pan=earlier.ms, ms=earlier.pan).parameter
        == "pan"
    )
    refused(
        earlier,
        "larger pixels",
        "swapped",
        pan=earlier.other_ms(earlier.ms_values[0]),
        ms=earlier.pan,
    )
    refusal(
        lambda: workflows.cnbtd(cube.msi, cube.hsi, earlier.out), "HSI layer 'msi.tif'", "swapped"
    )


def test_no_overlap(earlier):
    refused(
        earlier,
        "other_ms.tif",
        "does not overlap",
        ms=earlier.other_ms(earlier.ms_values, grid(4, 9000)),
    )
    refused(
        earlier,
        "other_ms.tif",
        "does not overlap",
        ms=earlier.other_ms(earlier.ms_values, crs=32610),
    )
    refused(earlier, "extent lies outside", extent=(0, 0, 10, 10))


def test_a_pan_that_is_no_sharper(earlier):
    refused(earlier, "no finer detail", ms=earlier.other_ms(earlier.truth, grid(1)))


def test_unusable_rasters(earlier):
    palette = gdal.ColorTable()
    palette.SetColorEntry(1, (255, 0, 0, 255))
    refused(
        earlier, "paletted", ms=earlier.other_ms(np.ones((48, 48), "uint8"), ColorTable=[palette])
    )
    refused(earlier, "too small", "3 x 3", ms=earlier.other_ms(np.ones((4, 3, 3))))
    refused(earlier, "no valid pixels", ms=earlier.other_ms(np.full((4, 48, 48), np.nan)))
    speck = np.pad(np.ones((4, 2, 2)), ((0, 0), (23, 23), (23, 23)), constant_values=np.nan)
    refused(earlier, "under 16 valid pixels", ms=earlier.other_ms(speck))
    refused(earlier, "complex", ms=earlier.other_ms(np.ones((48, 48), "complex64")))
    refused(earlier, "absent.tif", "cannot be opened", ms=earlier.folder / "absent.tif")


def test_a_web_map_behind_gdal(earlier):
    path = earlier.folder / "tiles.xml"
    path.write_text(
        "<GDAL_WMS><Service "
        f"name='TMS'><ServerUrl>file://{earlier.folder}/${{z}}/${{x}}/${{y}}.png"
        "</ServerUrl></Service>"
        "<DataWindow><UpperLeftX>0</UpperLeftX><UpperLeftY>9</UpperLeftY>"
        "<LowerRightX>9</LowerRightX>"
        "<LowerRightY>0</LowerRightY><TileLevel>1</TileLevel><TileCountX>1</TileCountX>"
        "<TileCountY>1</TileCountY></DataWindow></GDAL_WMS>"
    )
    refused(earlier, "web map", ms=path)


@pytest.mark.parametrize("exceptions", [False, True])
def test_corrupt_rasters(earlier, exceptions):
    before = gdal.GetUseExceptions()
    path = earlier.other_ms(earlier.ms_values, options=["COMPRESS=DEFLATE"])
    envi = earlier.folder / "cut.bsq"
    gdal.Translate(str(envi), str(earlier.ms), format="ENVI")
    for file in (path, envi):
        os.truncate(file, file.stat().st_size * 3 // 4)
    (gdal.UseExceptions if exceptions else gdal.DontUseExceptions)()
    try:
        refused(earlier, "MS layer 'other_ms.tif'", ms=path)
        refused(earlier, "cut.bsq", "shorter than its ENVI header", ms=envi)
        path.write_text("not a raster")
        refused(earlier, "other_ms.tif", "cannot be opened", ms=path)
    finally:
        (gdal.UseExceptions if before else gdal.DontUseExceptions)()


@pytest.mark.parametrize(("side", "bands"), [(2_000_000_000, 1), (100, 5000), (190_000, 40)])
def test_absurd_headers(earlier, side, bands):
    path = earlier.folder / "huge.vrt"
    path.write_text(
        f"<VRTDataset rasterXSize='{side}' "
        f"rasterYSize='{side}'>{'<VRTRasterBand/>' * bands}</VRTDataset>"
    )
    refused(earlier, "huge.vrt", "past the limits", ms=path)


def test_bad_output_paths(earlier):
    before = earlier.ms.read_bytes()
    link, vrt = earlier.folder / "link.tif", earlier.folder / "ms.vrt"
    # Windows lets few users make a symbolic link.
    (os.link if sys.platform == "win32" else os.symlink)(earlier.ms, link)
    gdal.Translate(str(vrt), str(earlier.ms))
    for ms, out in ((earlier.ms, earlier.ms), (earlier.ms, link), (vrt, earlier.ms)):
        refused(earlier, "also an input", ms=ms, out=out)
    assert earlier.ms.read_bytes() == before
    refused(earlier, "cannot be written", out=earlier.folder / "absent" / "out.tif")
    refused(earlier, "cannot be written", out=earlier.pan / "out.tif")
    refused(earlier, "GeoTIFF", out=earlier.folder / "out.png")


def test_too_little_disk(earlier, monkeypatch):
    usage = shutil.disk_usage(earlier.folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    refused(earlier, "out.tif", "MB free")


@pytest.mark.parametrize("limit", [100, 100_000, 200_000])
@pytest.mark.parametrize(("name", "cog"), [("out.tif", False), ("out.tif", True), ("o.img", False)])
def test_a_disk_that_fills_is_named_as_the_cause(earlier, limit, name, cog):
    out = earlier.folder / name
    with file_size_limit(limit):
        error = refused(earlier, name, "its disk has no room", out=out, cloud_optimized=cog)
    assert ".part" not in str(error) and "scanline" not in str(error)


def test_a_failing_second_output_keeps_the_first_from_appearing(earlier, cube):
    refusal(
        lambda: workflows.cnbtd(
            cube.hsi, cube.msi, earlier.out, report=cube.folder / "absent" / "r.html"
        ),
        "r.html",
    )
    refusal(
        lambda: workflows.cnbtd(cube.hsi, cube.msi, earlier.out, abundances=earlier.out),
        "both named",
    )


@pytest.mark.parametrize("share", [0, 0.3, 0.9])
def test_cancel(earlier, share):
    seen = [0.0]
    progress = Progress(report=seen.append, cancelled=lambda: seen[-1] >= share)
    with pytest.raises(CancelledError):
        workflows.dccnp(
            earlier.pan,
            earlier.ms,
            earlier.out,
            model="fast",
            progress=progress,
            tiling=Tiling(48, 2),
        )
    assert sum(value >= share for value in seen) == 1
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("bandfusion")]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_run_leaves_the_earlier_output_and_is_tidied_up_later(pair):
    pair.out.write_bytes(b"earlier")
    code = (
        "import os, sys, scripts; from bandfusion.algorithms.workflows import *\n"
        "pansharpen(*sys.argv[1:], tiling=Tiling(48, 1), progress=Progress(lambda s: s > 0.5 and "
        "os.kill(os.getpid(), 9)))"
    )
    ended = subprocess.run(
        [sys.executable, "-c", code, pair.pan, pair.ms, pair.out], cwd=ROOT, check=False
    )
    assert ended.returncode == -signal.SIGKILL and pair.out.read_bytes() == b"earlier"
    os.utime(pair.folder / leftovers(pair.folder)[0], (0, 0))
    workflows.pansharpen(pair.pan, pair.ms, pair.out)
    assert not leftovers(pair.folder)


def test_runs_at_once_do_not_disturb_each_other_or_the_process(pair):
    def state():
        limits = [library["num_threads"] for library in threadpoolctl.threadpool_info()]
        return (
            limits,
            gdal.GetCacheMax(),
            gdal.GetUseExceptions(),
            gdal.GetConfigOption("CPL_VSIL_GZIP_WRITE_PROPERTIES"),
        )

    alone, before = read(workflows.dccnp(pair.pan, pair.ms, pair.out)), state()
    with ThreadPoolExecutor(3) as pool:
        outputs = list(
            pool.map(
                lambda name: workflows.dccnp(pair.pan, pair.ms, pair.folder / name),
                ["a.tif", "b.tif", "a.tif"],
            )
        )
    assert all(np.allclose(read(path), alone, atol=0.01) for path in outputs)
    assert state() == before and not leftovers(pair.folder)


def test_an_earlier_outputs_sidecars_go_with_it(pair):
    workflows.pansharpen(pair.pan, pair.ms, pair.out)
    gdal.Info(str(pair.out), stats=True)
    assert pair.out.with_suffix(".tif.aux.xml").exists()
    workflows.pansharpen(pair.pan, pair.ms, pair.out)
    assert sorted(path.name for path in pair.folder.iterdir()) == ["ms.tif", "out.tif", "pan.tif"]


@pytest.mark.parametrize("cog", [False, True])
def test_a_large_output_is_tiled_compressed_and_has_overviews(tmp_path, cog):
    scene = PanScene(tmp_path)
    ms = np.tile(scene.ms_values, (1, 2, 11)).astype("uint16")[:, :, :527]
    ms[:, :, :40] = 0
    pan = write(scene.pan, np.tile(scene.pan_values, (2, 11))[:, :2107], grid(1))
    workflows.pansharpen(
        pan, scene.other_ms(ms, nodata=0), scene.out, options=FusionOptions(cloud_optimized=cog)
    )
    dataset = gdal.Open(str(scene.out))
    band, structure = dataset.GetRasterBand(2), dataset.GetMetadata("IMAGE_STRUCTURE")
    assert (band.GetBlockSize(), structure["COMPRESSION"], structure.get("LAYOUT") == "COG") == (
        [256, 256],
        "DEFLATE",
        cog,
    )
    full, small = band.ReadAsArray(), band.GetOverview(0).ReadAsArray()
    assert (small[:, :40] == 0).all() and (small[:, 40:] > 0).all()
    assert (
        np.abs(small[:, :512] - full[:, :2048].reshape(96, 4, 512, 4).mean(axis=(1, 3))).mean() < 1
    )
    assert band.GetOverview(band.GetOverviewCount() - 1).ReadAsArray()[
        :, 30:
    ].min() > 0 and not leftovers(tmp_path)
