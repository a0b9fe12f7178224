"""Many dates of one place: finding them, one grid, alignment, mosaics, and running again."""

import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime

import made_up_products as made_up
import numpy as np
import pytest
from osgeo import gdal, osr
from support import Log, grid, leftovers, read, refusal, wkt, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.methods.registry import METHODS
from bandfusion.algorithms.series import dates
from bandfusion.algorithms.workflows import Area, CancelledError, FusionOptions
from scripts import farm
from scripts.catalogue_server import Catalogue
from scripts.checkout import ROOT

X, Y = farm.CORNER
GROUND = farm.made_up_ground(120)
SMALL = {"blocks": {10: 128, 20: 128}}
DAYS = [f"2024-05-0{day}" for day in range(1, 5)]
INNER = np.s_[:, 8:-8, 8:-8]


def series(input, output, **arguments):
    return workflows.series(input, output, **{"method": "regression", **arguments})


def statuses(result):
    return [one.status for one in result.dates]


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    """A cloudy date, a clear one, one that is 1.4 pixels off, and one with a band cut short."""
    folder = tmp_path_factory.mktemp("catalogue") / "farm"
    for day, oddity in enumerate(
        [{"clouds": [(0.3, 0.3, 0.2)]}, {}, {"shift": (1.3, -0.5)}, {}], 1
    ):
        item = farm.write_scene(
            folder, date(2024, 5, day), *farm.observed(GROUND, seed=day, **oddity), **SMALL
        )
    item.with_name("B11.tif").write_bytes(item.with_name("B11.tif").read_bytes()[:1500])
    return folder


@pytest.fixture(scope="module")
def made(season, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    return series(season, folder / "out", table=folder / "t.csv", report=folder / "r.html")


def test_each_date_is_a_file_on_one_grid_and_a_bad_one_stops_nothing(made):
    assert statuses(made) == ["done", "done", "done", "failed"] and made.reference == DAYS[1]
    assert sorted(path.name for path in made.output.iterdir()) == [f"{d}.tif" for d in DAYS[:3]]
    for day, one in zip(DAYS, made.dates[:3]):
        dataset = gdal.Open(str(one.output))
        assert dataset.GetGeoTransform() == (X, 10, 0, Y, 0, -10) and dataset.RasterXSize == 120
        assert dataset.GetMetadataItem("acquisition_time") == f"{day}T15:50:00Z"


def test_the_reference_is_what_sharpen_gives(made, season, tmp_path):
    item = next(season.glob("*0502*/*.json"))
    alone = workflows.sharpen(item, tmp_path / "o.tif", method="regression")
    assert np.array_equal(read(alone), read(made.dates[1].output))


def test_a_shifted_date_is_moved_back(made):
    assert made.dates[2].shift == pytest.approx((1.3, -0.5), abs=0.05)
    clear, moved = (read(one.output) for one in made.dates[1:3])
    a_fifth_of_a_pixel = 0.2 * np.diff(clear, axis=1)[INNER].std()
    assert (moved - clear)[INNER].std() < a_fifth_of_a_pixel


def test_the_table_and_the_report(made):
    with (made.output.parent / "t.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["date"] for row in rows] == DAYS and "B11" in rows[3]["warnings"]
    assert 0.15 < float(rows[0]["cloud_share"]) < 0.25 and float(rows[1]["cloud_share"]) == 0
    assert float(rows[2]["shift"]) == pytest.approx(1.39, abs=0.05)
    assert all(0 < float(row["misfit"]) < 0.2 and float(row["seconds"]) for row in rows[:3])
    assert (made.output.parent / "r.html").read_text("utf-8").count("<img") == 3


def test_a_second_run_makes_only_what_is_missing_or_differs(made, season, tmp_path):
    folder = shutil.copytree(made.output, tmp_path / "out")
    (folder / f"{DAYS[1]}.tif").unlink()  # the reference itself
    before = (folder / f"{DAYS[0]}.tif").stat().st_mtime_ns
    again = series(season, folder, sharpness=METHODS["linear"].settings().sharpness)
    assert statuses(again) == ["kept", "done", "kept", "failed"]
    assert (folder / f"{DAYS[0]}.tif").stat().st_mtime_ns == before
    assert again.dates[2].shift == made.dates[2].shift
    assert np.array_equal(read(again.dates[1].output), read(made.dates[1].output))
    other = series(season, folder, options=FusionOptions(bands="B11"))
    assert statuses(other)[:3] == ["done"] * 3 and len(read(other.dates[0].output)) == 1


def test_someone_elses_file_is_not_replaced(season, tmp_path):
    theirs = write(tmp_path / f"{DAYS[0]}.tif", np.ones((8, 8), "f"), grid(1))
    result = series(sorted(season.glob("*/*.json"))[:2], tmp_path)
    assert statuses(result) == ["failed", "done"] and read(theirs).shape == (1, 8, 8)


def test_sharpens_options(season, tmp_path):
    ring = [[X + 200, Y - 200], [X + 1000, Y - 200], [X + 200, Y - 1000], [X + 200, Y - 200]]
    crs = {"type": "name", "properties": {"name": f"EPSG:{farm.EPSG}"}}
    mask = tmp_path / "field.geojson"
    mask.write_text(json.dumps({"type": "Polygon", "crs": crs, "coordinates": [ring]}))
    options = FusionOptions(
        bands="red, B12, SCL",
        clouds="mask",
        mask=mask,
        uncertainty=tmp_path / "e.tif",
        diagnostics=tmp_path / "d.tif",
    )
    result = series(season, tmp_path / "out", options=options)
    cloudy, clear, moved = (read(one.output) for one in result.dates[:3])
    assert clear.shape == (3, 80, 80) and np.isfinite(clear).mean() == pytest.approx(0.5, abs=0.02)
    assert np.array_equal(np.isnan(moved), np.isnan(clear)) and np.nanmax(moved[2]) == 4
    assert np.isnan(cloudy[:, 16, 16]).all() and np.nanmax(cloudy[2]) == 4
    errors = read(tmp_path / f"e_{DAYS[2]}.tif")
    assert np.array_equal(np.isnan(errors), np.isnan(moved)) and np.nanmean(errors[1]) > 0
    assert (tmp_path / f"d_{DAYS[2]}.tif").exists()


def test_pictures_share_one_stretch(tmp_path):
    for day, level in enumerate((1, 1.5), 1):
        scene = farm.observed({metres: level * values for metres, values in GROUND.items()})
        farm.write_scene(tmp_path / "in", date(2024, 5, day), *scene, **SMALL)
    result = series(tmp_path / "in", tmp_path / "out", options=FusionOptions(data_type="rgb8"))
    dark, bright = (read(one.output).mean() for one in result.dates)
    assert bright > dark + 30


@pytest.mark.parametrize("paging", ["GET", "POST"])
def test_a_search_with_its_pages_is_cut_to_its_bbox(made, season, tmp_path, paging, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    to_degrees = osr.CoordinateTransformation(*map(spatial, (farm.EPSG, 4326)))
    corners = to_degrees.TransformPoints([(X + 400, Y - 800), (X + 800, Y - 400)])
    bbox = ",".join(str(value) for corner in corners for value in corner[:2])
    with Catalogue(season.parent) as server:
        url = f"{server.fresh(signature='sig=SECRET')}/search?limit=1&method={paging}&bbox={bbox}"
        result = series(url, tmp_path, table=tmp_path / "t.csv", report=tmp_path / "r.html")
    assert statuses(result) == statuses(made)
    assert np.abs(np.subtract(read(result.dates[2].output).shape, (10, 40, 40))).max() <= 2
    assert not any(b"SECRET" in path.read_bytes() for path in tmp_path.iterdir())


def spatial(epsg):
    reference = osr.SpatialReference(wkt(epsg))
    reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return reference


def test_tiles_of_two_utm_zones_join_without_a_seam(tmp_path):
    ground = farm.made_up_ground(200)
    scene, classes = farm.observed(ground)
    whole = farm.write_scene(tmp_path / "whole", date(2024, 5, 1), scene, classes, **SMALL)
    west = {metres: values[:, :, : 1200 // metres] for metres, values in scene.items()}
    farm.write_scene(tmp_path / "in", date(2024, 5, 1), west, classes[:, :60], **SMALL)
    east = shutil.copytree(whole.parent, tmp_path / "in" / "east")
    item = json.loads(whole.read_text())
    (east / whole.name).write_text(json.dumps({**item, "id": "S2B_T19SBB_20240501"}))
    change = osr.CoordinateTransformation(*map(spatial, (farm.EPSG, farm.EPSG + 1)))
    x, y = np.round(np.array(change.TransformPoint(X + 800, Y)[:2]) / 20) * 20
    for path in east.glob("*.tif"):
        source = gdal.Open(str(whole.with_name(path.name)))
        size, kernel = source.GetGeoTransform()[1], "near" if "SCL" in path.name else "lanczos"
        bounds = (x - 100, y - 2200, x + 1400, y + 100)
        gdal.Warp(
            str(path.with_suffix(".new")),
            source,
            format="GTiff",
            dstSRS=wkt(farm.EPSG + 1),
            outputBounds=bounds,
            xRes=size,
            yRes=size,
            resampleAlg=kernel,
            errorThreshold=0,
        )
        path.with_suffix(".new").replace(path)
    options = FusionOptions(
        extent=Area((X + 100, Y - 1900, X + 1900, Y - 100), f"EPSG:{farm.EPSG}")
    )
    one, two = (
        read(series(tmp_path / name, tmp_path / f"{name}_out", options=options).dates[0].output)
        for name in ("whole", "in")
    )
    by_column = np.sqrt(np.square(one - two).mean(axis=(0, 1))) / one.std()
    assert by_column[:50].max() < 0.03 and by_column.max() < 0.06


def test_a_scene_of_another_place_fails_alone(tmp_path):
    for day, corner in enumerate([(X, Y), (X + 2e5, Y), (X + 400, Y)], 1):
        farm.write_scene(
            tmp_path / "in", date(2024, 5, day), *farm.observed(GROUND), corner=corner, **SMALL
        )
    result = series(tmp_path / "in", tmp_path / "out", options=FusionOptions(coregister=False))
    assert statuses(result) == ["done", "failed", "done"]
    assert read(result.dates[0].output).shape == (10, 120, 160)


def test_a_date_under_cloud_is_written_and_said_to_be_unaligned(tmp_path):
    for day, ground in enumerate((GROUND, farm.made_up_ground(120, seed=1)), 1):
        scene, classes = farm.observed(ground)
        farm.write_scene(
            tmp_path / "in", date(2024, 5, day), scene, classes + 5 * (day - 1), **SMALL
        )
    cloudy = series(tmp_path / "in", tmp_path / "out").dates[1]
    assert (cloudy.status, cloudy.cloud_share, cloudy.shift) == ("done", 1, None)
    assert "not aligned" in " ".join(cloudy.warnings)


def write_cube(path, driver, images):
    """Writes a (time, y, x) variable for each band, as xarray does."""
    dataset = gdal.GetDriverByName(driver).CreateMultiDimensional(str(path))
    root, real = dataset.GetRootGroup(), gdal.ExtendedDataType.Create(gdal.GDT_Float64)
    centres, axes = 10 * (np.arange(120) + 0.5), []
    for name, kind, values in (
        ("time", "TEMPORAL", [0.5, 31.5]),
        ("y", "HORIZONTAL_Y", Y - centres),
        ("x", "HORIZONTAL_X", X + centres),
    ):
        axes.append(root.CreateDimension(name, kind, None, len(values)))
        axis = root.CreateMDArray(name, axes[-1:], real)
        axis.Write(np.array(values))
        axis.SetUnit("days since 2024-5-1 00:00:00" if name == "time" else "m")
    for name, values in images.items():
        array = root.CreateMDArray(name, axes, gdal.ExtendedDataType.Create(gdal.GDT_Float32))
        array.SetSpatialRef(spatial(farm.EPSG))
        array.Write(values)
    if driver == "Zarr":  # GDAL 3.6 may leave the dimensions' names out
        del array, axis, axes, root, dataset
        for name in images:
            file = path / name / ".zattrs"
            stated = json.loads(file.read_text())
            file.write_text(json.dumps({**stated, "_ARRAY_DIMENSIONS": ["time", "y", "x"]}))
        for name in ("time", "y", "x"):
            file = path / name / ".zattrs"
            file.write_text(
                json.dumps({**json.loads(file.read_text()), "_ARRAY_DIMENSIONS": [name]})
            )
        (path / ".zmetadata").unlink(missing_ok=True)


@pytest.mark.parametrize(("driver", "name"), [("netCDF", "cube.nc"), ("Zarr", "cube.zarr")])
def test_a_cube_with_a_time_axis(tmp_path, driver, name):
    scenes = [farm.observed(GROUND, greening=greening)[0] for greening in (0, 0.3)]
    images = {
        band: np.array(
            [np.kron(one[metres][n], np.ones((metres // 10,) * 2, "f")) for one in scenes]
        )
        for metres in (10, 20)
        for n, band in enumerate(farm.BANDS[metres])
    }
    write_cube(tmp_path / name, driver, images)
    result = series(tmp_path / name, tmp_path / "out", options=FusionOptions(bands="B8, B11"))
    assert [one.date for one in result.dates] == ["2024-05-01", "2024-06-01"]
    for scene, one in zip(scenes, result.dates):
        assert np.allclose(read(one.output)[0], scene[10][3])
        assert gdal.Open(str(one.output)).GetGeoTransform() == (X, 10, 0, Y, 0, -10)
        assert np.diff(read(one.output)[1], axis=0)[::2].std() > 0  # no longer in blocks


def test_finding_products_archives_and_dated_files_in_folders(tmp_path):
    made_up.landsat(tmp_path / "2020" / "landsat")
    made_up.maxar(tmp_path / "maxar")
    shutil.make_archive(
        str(tmp_path / "s2"), "zip", made_up.sentinel2(tmp_path.with_name("s2")).parent
    )
    for name, right in (
        ("a_20310203_B04", 0),
        ("a_20310203_B08", 0),
        ("b_2031-02-03_B04", 900),
        ("dem", 0),
    ):
        write(tmp_path / f"{name}.tif", np.ones((8, 8), "f"), grid(10, right))
    (tmp_path / "S2A_MSIL2A_20320101T101010.zip").write_bytes(b"cut short")
    log = Log()
    found = dates.find_dates(tmp_path, log.progress)
    assert sum(len(one.tiles) for one in found) == 6 and log.warned("1 file.*'dem.tif'")
    assert [len(tile) for tile in found[-2].tiles] == [2, 1] and found[-1].name == "2032-01-01"
    assert [one.name for one in found] == sorted(one.name for one in found)


def test_a_pass_across_midnight_is_one_date_and_two_passes_of_a_day_are_two(tmp_path):
    times = [
        "2024-05-01T23:59:50Z",
        "2024-05-02T00:00:10Z",
        "2024-05-03T02:00:00Z",
        "2024-05-03T22:00:00Z",
    ]
    items = [
        {"id": str(n), "assets": {}, "properties": {"datetime": time}}
        for n, time in enumerate(times)
    ]
    (tmp_path / "search.json").write_text(json.dumps({"features": items}))
    found = dates.find_dates(tmp_path / "search.json", Progress())
    assert [one.name for one in found] == ["2024-05-01", "2024-05-03T020000", "2024-05-03T220000"]


def test_refusals(season, tmp_path, monkeypatch):
    refusal(lambda: series(tmp_path, tmp_path / "out"), "no scene with a date")
    refusal(lambda: series(tmp_path / "absent", tmp_path / "out"), "absent")
    elsewhere = FusionOptions(extent=Area((0, 0, 1, 1), "EPSG:4326"))
    refusal(lambda: series(season, tmp_path / "out", options=elsewhere), "outside the area")
    monkeypatch.setattr(dates, "MAX_DATES", 3)
    refusal(lambda: series(season, tmp_path / "out"), "over 3 dates")


def test_cancelling_keeps_the_finished_dates_and_nothing_else(season, tmp_path):
    with pytest.raises(CancelledError):
        series(season, tmp_path, progress=Progress(cancelled=(tmp_path / f"{DAYS[1]}.tif").exists))
    assert [path.name for path in tmp_path.iterdir()] == [f"{DAYS[1]}.tif"] and not leftovers(
        tmp_path
    )


def assert_same(result, made):
    assert statuses(result) == statuses(made)
    assert np.array_equal(read(result.dates[2].output), read(made.dates[2].output), equal_nan=True)


def test_any_executor(made, season, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        assert_same(series(season, tmp_path, executor=pool), made)


@pytest.mark.conda
def test_a_local_dask_cluster(made, season, tmp_path, monkeypatch):
    from distributed import Client

    (tmp_path / "bandfusion").symlink_to(ROOT)
    monkeypatch.syspath_prepend(tmp_path)
    with Client(
        n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
    ) as client:
        assert_same(series(season, tmp_path / "out", executor=client.get_executor()), made)


def test_in_qgis_the_dates_load_as_one_temporal_group(plugin, season, tmp_path, qgis_new_project):
    import processing
    from qgis.core import QgsProject, QgsTemporalNavigationObject

    from bandfusion.plugin.tools.series import _set_up_controller

    parameters = {"FOLDER": str(season), "OUTPUT": str(tmp_path / "farm"), "METHOD": "regression"}
    for _ in range(2):
        results = processing.run("bandfusion:series", parameters)
    assert (results["MADE"], results["FAILED"]) == (3, 1) and "B11" in results["WARNINGS"]
    (group,) = QgsProject.instance().layerTreeRoot().findGroups()
    layers = [node.layer() for node in group.findLayers()]
    assert group.name() == "farm" and [layer.name() for layer in layers] == DAYS[:3]
    noon = layers[1].temporalProperties().fixedTemporalRange()
    assert [one.temporalProperties().isVisibleInTemporalRange(noon) for one in layers] == [0, 1, 0]
    controller, days = QgsTemporalNavigationObject(), [datetime(2024, 5, n) for n in (1, 2, 9, 10)]
    _set_up_controller(controller, days[:-1], days[1:])
    assert controller.totalFrameCount() == 3
    QgsProject.instance().clear()
