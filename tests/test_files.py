"""Headers, sidecars and sources behind a file, and outputs that are hard to put in place."""

import os

import numpy as np
import pytest
from osgeo import gdal, osr
from support import Log, grid, ground, leftovers, read, refusal, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.files.bands import Band
from bandfusion.algorithms.files.encoding import Encoding
from bandfusion.algorithms.files.georeference import Georeference
from bandfusion.algorithms.files.reader import open_raster
from bandfusion.algorithms.files.staging import Staging
from bandfusion.algorithms.files.swath import control_points
from bandfusion.algorithms.files.writer import RasterFile
from bandfusion.algorithms.workflows import FusionOptions, Layer, Progress

ROTATED_POLE = "+proj=ob_tran +o_proj=longlat +o_lon_p=-162 +o_lat_p=39.25 +lon_0=180 +R=6371229"


def bands_of(layer):
    return open_raster(layer, "ms", Progress()).bands


def envi(pair, *lines, encoding="utf-8"):
    path, header = pair.folder / "cube.bsq", pair.folder / "cube.hdr"
    gdal.Translate(str(path), str(pair.ms), format="ENVI", outputType=gdal.GDT_Int16)
    (pair.folder / "cube.bsq.aux.xml").unlink(missing_ok=True)
    items = header.read_text().partition("band names")[0]
    header.write_bytes((items + "\n".join(lines) + "\n").encode(encoding))
    return path


def vrt_of(path, name):
    """GDAL's own tools would skip a VRT in between."""
    vrt = path.with_name(name)
    sources = "".join(
        f"<VRTRasterBand dataType='Float32'><SimpleSource><SourceFilename relativeToVRT='1'>"
        f"{path.name}</SourceFilename><SourceBand>{number}</SourceBand></SimpleSource>"
        "</VRTRasterBand>"
        for number in (1, 2, 3, 4)
    )
    vrt.write_text(f"<VRTDataset rasterXSize='48' rasterYSize='48'>{sources}</VRTDataset>")
    return vrt


def save(path, values, georeference=None, **options):
    encoding = Encoding.choose([Band()] * len(values), values.dtype, None, gaps=False)
    with Staging() as staging:
        place = georeference or Georeference(grid(1))
        file = RasterFile(staging, path, "output", values.shape[1:], place, encoding, **options)
        with file.opened(Progress()):
            file.write(Window.whole(values.shape[1:]), encoding.encode(Image.of(values)))


def test_a_header_from_windows_with_trailing_commas(pair):
    path = envi(
        pair,
        "band names = {Grün, Rot ‰, C, D,}",
        "wavelength units = µm",
        "wavelength = {0.5, 0.6,\n0.7, 0.8,\n}",
        "bbl = {1, 1, 0, 1, }",
        encoding="cp1252",
    )
    bands = bands_of(workflows.pansharpen(pair.pan, path, pair.out))
    assert [band.name for band in bands] == ["Grün", "Rot ‰", "C", "D"]
    assert [band.wavelength for band in bands] == [500, 600, 700, 800]
    assert [band.bad for band in bands] == [False, False, True, False]


@pytest.mark.parametrize(
    ("lines", "scale", "offset"),
    [
        (["reflectance scale factor = 10000"], 1e-4, 0),
        (["data gain values = {2, 2, 2, 2}", "data offset values = {1, 1, 1, 1}"], 2, 1),
        (["data reflectance gain values = {0.5, 0.5, 0.5, 0.5}"], 0.5, 0),
        (["data gain values = {1, 1, 1, 1}", "reflectance scale factor = 100"], 0.01, 0),
        (
            ["data gain values = {0.01, 0.01, 0.01, 0.01}", "reflectance scale factor = 100"],
            0.01,
            0,
        ),
    ],
)
def test_a_headers_gains_reach_the_output(pair, lines, scale, offset):
    output = workflows.pansharpen(pair.pan, envi(pair, *lines), pair.out)
    assert {(band.scale, band.offset) for band in bands_of(output)} == {(scale, offset)}
    assert read(output).mean() == pytest.approx(pair.truth.mean(), rel=0.01)


def test_a_header_beside_a_tiff(pair):
    header = pair.ms.with_suffix(".hdr")
    text = "ENVI\nsamples = 48\nlines = 48\nbands = 4\nfile type = TIFF\ndata type = 4\n"
    header.write_text(text + "wavelength = {\n480, 560,\n660, 830}\ndata ignore value = -1\n")
    for layer in (header, pair.ms):
        assert [band.wavelength for band in bands_of(layer)] == [480, 560, 660, 830]
        assert open_raster(layer, "ms", Progress()).nodata == -1
    pair.ms.with_suffix(".bsq").touch()  # which the header is then more likely to describe
    assert bands_of(pair.ms)[0].wavelength is None


def test_open_options_are_passed_on(pair):
    pair.ms.with_suffix(".tfw").write_text("8\n0\n0\n-8\n4\n-4\n")
    layer = Layer(str(pair.ms), open_options=("GEOREF_SOURCES=WORLDFILE",))
    assert open_raster(layer, "ms", Progress()).georeference.transform == (0, 8, 0, 0, 0, -8)


def test_the_source_of_nested_vrts_is_not_overwritten(pair):
    before, nested = pair.ms.read_bytes(), vrt_of(vrt_of(pair.ms, "a.vrt"), "b.vrt")
    refusal(lambda: workflows.pansharpen(pair.pan, nested, pair.ms), "also an input")
    assert pair.ms.read_bytes() == before


def test_a_truncated_envi_file_behind_vrts_is_refused(pair):
    path = envi(pair)
    nested = vrt_of(vrt_of(path, "a.vrt"), "b.vrt")
    assert len(bands_of(nested)) == 4
    os.truncate(path, path.stat().st_size - 100)
    refusal(lambda: bands_of(nested), "b.vrt", "cube.bsq", "shorter than its ENVI header")


@pytest.mark.parametrize("form", ["plain", "overviews", "cog", "sidecar"])
def test_a_disk_that_fills_at_any_point_keeps_the_earlier_output(tmp_path, form):
    path, values = tmp_path / "out.tif", ground(64).astype("uint16")
    if form == "overviews":
        values = np.tile(values[:1, :8], 32)
    place = Georeference(grid(1), rotated_pole() if form == "sidecar" else "")
    if form == "sidecar":
        values = values[:1, :8, :8]
    save(path, values, place, cloud_optimized=form == "cog")
    files = {file: file.read_bytes() for file in tmp_path.iterdir()}
    resource = pytest.importorskip("resource")
    size, before = max(map(len, files.values())), resource.getrlimit(resource.RLIMIT_FSIZE)
    for limit in (*range(size // 4, size, size // 20), size - 10, size - 2):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
        try:
            refusal(
                lambda: save(path, values, place, cloud_optimized=form == "cog"),
                "cannot be written",
            )
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == files


def rotated_pole():
    reference = osr.SpatialReference()
    reference.ImportFromProj4(ROTATED_POLE)
    return reference.ExportToWkt(["FORMAT=WKT2"])


@pytest.mark.parametrize("cog", [False, True])
@pytest.mark.parametrize("linked", [False, True])
def test_a_crs_that_only_a_sidecar_can_hold_is_kept(tmp_path, cog, linked):
    path = tmp_path / "out.tif"
    if linked:
        path.symlink_to(tmp_path / "target.tif")
    save(
        path, ground(16), Georeference((0, 0.1, 0, 0, 0, -0.1), rotated_pole()), cloud_optimized=cog
    )
    for name in (path, path.resolve()):
        assert "ob_tran" in gdal.Open(str(name)).GetSpatialRef().ExportToProj4()
    assert not leftovers(tmp_path)


def held_open(*_):
    raise PermissionError(13, "Access is denied")


def test_a_workflow_returns_the_name_that_its_result_took(pair):
    def replace_file(partial, path):
        (held_open if path == pair.out else os.replace)(partial, path)

    progress = Progress(replace_file=replace_file).muted()
    kept = workflows.pansharpen(pair.pan, pair.ms, pair.out, progress=progress)
    assert kept == pair.folder / "out_2.tif" and read(kept).shape == pair.truth.shape


def test_a_result_that_cannot_replace_its_output_takes_another_name(tmp_path, monkeypatch):
    path, log = tmp_path / "out.tif", Log()
    for name in (path, tmp_path / "out_2.tif"):
        name.write_text("earlier")
    monkeypatch.setattr(os, "replace", held_open)
    with Staging(progress=log.progress) as staging:
        partial = staging.reserve(path, "output")
        partial.write_text("result")
        partial.with_name(partial.name + ".aux.xml").write_text("sidecar")
    assert staging.saved_as(path).name == "out_3.tif" and log.warned("out_3.tif")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "out.tif": "earlier",
        "out_2.tif": "earlier",
        "out_3.tif": "result",
        "out_3.tif.aux.xml": "sidecar",
    }
    monkeypatch.setattr(os, "rename", held_open)
    with Staging(progress=log.progress) as staging:
        staging.reserve(path, "output").write_text("second result")
    assert staging.saved_as(path).read_text() == "second result"


@pytest.mark.parametrize("kind", ["link", "erdas"])
def test_earlier_overviews_go_with_the_earlier_output(tmp_path, kind):
    path = tmp_path / "out.tif"
    if kind == "link":
        path.symlink_to(tmp_path / "target.tif")
    save(path, ground(64))
    build_overviews(path, erdas=kind == "erdas")
    assert gdal.Info(str(path), format="json")["bands"][0]["overviews"]
    save(path, ground(64, seed=1))
    assert "overviews" not in gdal.Info(str(path), format="json")["bands"][0]


def test_another_files_erdas_pyramids_stay(tmp_path):
    build_overviews(write(tmp_path / "out.tiff", ground(64)), erdas=True)
    save(tmp_path / "out.tif", ground(64))
    assert (tmp_path / "out.aux").exists()


def build_overviews(path, *, erdas):
    gdal.SetConfigOption("USE_RRD", "YES" if erdas else None)
    try:
        gdal.Open(str(path)).BuildOverviews("AVERAGE", [2])
    finally:
        gdal.SetConfigOption("USE_RRD", None)


def test_long_names(pair):
    def run(length):
        return workflows.pansharpen(pair.pan, pair.ms, pair.folder / ("n" * (length - 4) + ".tif"))

    assert refusal(lambda: run(260), "too long").parameter == "output"
    assert read(run(255)).shape == pair.truth.shape and not leftovers(pair.folder)


def test_a_data_type_that_is_too_small(pair):
    log = Log()

    def run(values):
        options = FusionOptions(data_type="uint8")
        ms = pair.other_ms(values.astype("uint16"))
        workflows.pansharpen(pair.pan, ms, pair.out, options=options, progress=log.progress)

    error = refusal(lambda: run(pair.ms_values), "0 to 255", "set `data_type` to same")
    assert error.parameter == "data_type" and not pair.out.exists()
    run(pair.ms_values / 8)
    assert read(pair.out).mean() == pytest.approx(pair.truth.mean() / 8, rel=0.01)
    assert not log.warned("clipped")
    pair.ms_values[1, 20, 20] = 2400
    run(pair.ms_values / 8)
    assert log.warned("bands 2 are clipped")


@pytest.mark.parametrize(
    ("nodata", "stored"), [(0, [-1, 1, 1, 0]), (-32768, [-1, 0, 1, -32768])], ids=["inner", "end"]
)
def test_no_valid_value_is_stored_as_nodata(nodata, stored):
    encoding = Encoding([Band(scale=0.5, offset=10)], np.dtype("int16"), nodata)
    image = Image.of(np.array([[[9.5, 10.1, 10.5, np.nan]]]))
    assert encoding.encode(image).ravel().tolist() == stored


def test_rpcs_keep_the_ground_in_place_on_a_coarser_grid():
    # RPCs count from the centre of the first pixel: line 11.5 is 12 pixels from the top edge.
    rpc = {"LINE_OFF": "11.5", "LINE_SCALE": "100", "SAMP_OFF": "5.5 pixels", "SAMP_SCALE": "50"}
    moved = Georeference(rpc=rpc).regridded(Geometry((4, 2), (4, 0))).rpc
    assert [*map(float, moved.values())] == [1.5, 25, 2.5, 25]


@pytest.mark.parametrize(("convention", "first"), [("PIXEL_CENTER", 2), ("TOP_LEFT_CORNER", 1)])
def test_a_swaths_points_lie_where_its_convention_says(tmp_path, convention, first):
    arrays = str(write(tmp_path / "places.tif", np.indices((4, 4), float)))
    items = {"X_DATASET": arrays, "Y_DATASET": arrays, "X_BAND": "2", "Y_BAND": "1"}
    items.update(PIXEL_OFFSET="1", LINE_OFFSET="1", PIXEL_STEP="2", LINE_STEP="2")
    dataset = gdal.GetDriverByName("MEM").Create("", 9, 9)
    dataset.SetMetadata({**items, "GEOREFERENCING_CONVENTION": convention}, "GEOLOCATION")
    assert control_points(dataset)[1] == (1, 0, 0, first + 2, first)


def test_each_variable_of_a_container_keeps_its_scale_and_offset(tmp_path):
    counts = np.full((2, 8, 8), 100, np.int16)
    stack = write(tmp_path / "stack.tif", counts, grid(10), Scale=[0.5, 2], Offset=[-1, 3])
    gdal.Translate(str(tmp_path / "scene.nc"), str(stack))
    image = open_raster(tmp_path / "scene.nc", "ms", Progress()).source.read(Window(0, 0, 1, 1))
    assert image.data.ravel().tolist() == [49, 203]
