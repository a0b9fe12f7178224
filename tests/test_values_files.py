"""Reading and writing files, by value: placing, tables, encodings and products' small print."""

import errno
import gzip
import os
from dataclasses import replace

import made_up_products as made_up
import numpy as np
import pytest
from osgeo import gdal, ogr
from support import Log, X, Y, grid, refusal, wkt, write

from bandfusion.algorithms.core.grid import Geometry, Window
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.core.settings import Polygons
from bandfusion.algorithms.files import alignment, envi, overviews, spectral, tables, zero_fill
from bandfusion.algorithms.files.acquisition import acquisition
from bandfusion.algorithms.files.bands import Band, Role, write_bands
from bandfusion.algorithms.files.encoding import Encoding
from bandfusion.algorithms.files.georeference import Georeference
from bandfusion.algorithms.files.library import read_library
from bandfusion.algorithms.files.masking import Mask
from bandfusion.algorithms.files.masks import is_alpha
from bandfusion.algorithms.files.naming import _by_its_own_marks, band_gains
from bandfusion.algorithms.files.products import airbus, maxar, paths, prisma
from bandfusion.algorithms.files.products.metadata import Metadata, ProductError
from bandfusion.algorithms.files.products.opening import open_any
from bandfusion.algorithms.files.reader import Raster, open_raster
from bandfusion.algorithms.files.repeats import require_one_scene
from bandfusion.algorithms.files.sensor_placement import MARGIN
from bandfusion.algorithms.files.staging import Staging, write_failure
from bandfusion.algorithms.files.swath import control_points
from bandfusion.algorithms.files.units import holds_stored_values_of
from bandfusion.algorithms.files.unpacking import Packing, Spool, packing_of
from bandfusion.algorithms.files.variables import _covers, joined
from bandfusion.algorithms.files.writer import _is_complete

UTM = wkt()


def raster_of(values, transform=None, bands=None, crs=UTM, name="a.tif"):
    image = Image.of(np.asarray(values))
    place = Georeference(transform, crs if transform else "")
    bands = bands or [Band()] * image.band_count
    dtype = np.dtype("f")
    return Raster(name, f"The layer '{name}'", "x", image, place, bands, dtype, None, False, [name])


def cube_of(centres, fwhm=None):
    bands = [Band(wavelength=centre, fwhm=fwhm) for centre in centres]
    return raster_of(np.ones((len(bands), 8, 8)), bands=bands)


def table_of(folder, text):
    (folder / "table.csv").write_text(text)
    return folder / "table.csv"


def in_memory(width, height, transform=None):
    dataset = gdal.GetDriverByName("MEM").Create("", width, height, 1)
    if transform:
        dataset.SetGeoTransform(transform)
    return dataset


def test_a_grid_of_oblong_pixels_is_placed_by_row_and_column():
    coarse = raster_of(np.ones((8, 9)), (X + 5, 6, 0, Y - 2, 0, -4))
    _, geometry = alignment.align(raster_of(np.ones((20, 30)), grid(2)), coarse, Progress())
    assert (geometry.step, geometry.origin) == ((2, 3), (1, 2.5))
    assert alignment.grid_offset(Geometry((1.1, 0.9), (0.5, -1)), (10, 20)) == pytest.approx(3)


def test_a_flipped_layer_is_warped_without_loss():
    values = np.random.default_rng(0).uniform(1, 9, (8, 12))
    flipped = raster_of(values[::-1], (X, 2, 0, Y - 16, 0, 2))
    warped, geometry = alignment.align(raster_of(np.ones((16, 24)), grid(1)), flipped, Progress())
    assert (warped.shape, geometry.origin) == ((8, 12), (0, 0))
    assert warped.source.read(Window(2, 3, 4, 5)).data[0] == pytest.approx(values[2:6, 3:8], 1e-5)


def test_layers_without_a_geotransform_cover_one_extent_if_their_shapes_allow():
    fine, ramp = raster_of(np.ones((32, 48))), np.tile(np.arange(24.0), (16, 1))
    enlarged = alignment.on_grid_of(fine, raster_of(ramp), Progress())
    found = enlarged.source.read(Window(9, 20, 1, 2)).data.ravel()
    assert found == pytest.approx([9.75, 10.25], abs=0.03)
    refusal(lambda: alignment.align(fine, raster_of(ramp[:14]), Progress()), "24 x 14", "48 x 32")


def test_shared_windows_need_one_grid_to_a_tenth_of_a_pixel():
    def shared(transform, shape=(8, 10)):
        whole, part = raster_of(np.ones((20, 20)), grid(1)), raster_of(np.ones(shape), transform)
        return alignment.shared_windows(whole, part, Progress())

    assert shared(grid(1, 3.08, 5)) == (Window(5, 3, 8, 10), Window(0, 0, 8, 10))
    refusal(lambda: shared(grid(1, 3.12, 5)), "3.12 columns and 5 rows")
    refusal(lambda: shared(grid(1.012)), "pixel size")
    refusal(lambda: shared(None), "10 x 8 pixels against 20 x 20")


def test_a_degree_of_longitude_at_sixty_north_is_half_as_long_as_one_of_latitude():
    axes = Georeference((10, 0.001, 0, 60.5, 0, -0.001), wkt(4326)).ground_axes((1000, 10))
    assert axes == pytest.approx(np.array([[0, -111.2], [55.6, 0]]), abs=0.05)


def test_control_points_and_rpcs_follow_a_new_grid():
    rpc = {"LINE_OFF": "99.5 pixels", "LINE_SCALE": "100", "SAMP_OFF": "49.5", "SAMP_SCALE": "60"}
    before = Georeference(rpc=rpc, gcps=((1, 2, 3, 50, 100),))
    after = before.regridded(Geometry((4, 2), (20, 10)))
    assert after.gcps == ((1, 2, 3, 20, 20),) and after.transform is None
    assert [float(after.rpc[key]) for key in rpc] == [19.5, 25, 19.5, 30]


def test_an_extent_takes_every_pixel_that_it_touches():
    place = Georeference(grid(2))
    assert place.window_of((X + 3, Y - 9, X + 8, Y - 4), (9, 9)) == Window(2, 1, 3, 3)
    assert place.window_of((X - 9, Y - 99, X + 99, Y + 9), (5, 9)) == Window(0, 0, 5, 9)


@pytest.mark.parametrize("transform", [(0, 1, 0, 0, 0, -1), None])
def test_a_mask_marks_pixel_centres_at_any_scale(transform):
    shape = ogr.CreateGeometryFromWkt("POLYGON ((2 -4, 8 -4, 8 -6, 2 -6, 2 -4))")
    mask = Mask(Polygons((bytes(shape.ExportToWkb()),)), Georeference(transform), (10, 10))
    assert mask.window == Window(4, 2, 2, 6) and mask.inside(Window(0, 0, 10, 10)).sum() == 12
    assert mask.inside(Window(2, 0, 4, 10), (2, 5)).tolist() == [[0] * 5, [0, 1, 1, 1, 0]]


@pytest.mark.parametrize("swapped", [False, True])
def test_a_swaths_control_points_sample_its_arrays_across_the_antimeridian(tmp_path, swapped):
    lists = [np.array([[178.0, 179, -180, -179]]), np.array([[5.0, 4]])]
    arrays = np.array(np.meshgrid(*lists))[:: -1 if swapped else 1]
    path = write(tmp_path / "places.tif", arrays / 2 - 1, Scale=[2, 2], Offset=[2, 2])
    items = {"X_DATASET": str(path), "Y_DATASET": str(path), "X_BAND": "1", "Y_BAND": "2"}
    items.update(PIXEL_OFFSET="1", PIXEL_STEP="2", LINE_OFFSET="0", LINE_STEP="4")
    items.update(GEOREFERENCING_CONVENTION="PIXEL_CENTER", SWAP_XY=str(swapped))
    dataset = in_memory(8, 8)
    dataset.SetMetadata(items, "GEOLOCATION")
    wanted = [(178 + c, 5 - r, 0, 2 + 2 * c, 2 + 4 * r) for r in range(2) for c in range(4)]
    assert list(control_points(dataset)) == wanted


def test_variables_are_joined_only_if_they_cover_the_same_ground():
    finest = in_memory(24, 12, grid(10))
    others = [(8, 4, grid(30)), (8, 4, grid(30, 4)), (8, 4, grid(30, 6)), (8, 4, grid(31))]
    others += [(8, 4), (8, 6), (16, 8)]
    found = [_covers(in_memory(*other), finest) for other in others]
    assert found == [True, True, False, False, True, False, False]


@pytest.mark.parametrize(
    ("dtype", "nodata", "wanted", "reserved"),
    [
        ("uint8", 0, [1, 1, 8, 255, 0], 0),
        ("uint8", 255, [0, 0, 8, 254, 255], 255),
        ("uint8", 8, [0, 0, 9, 255, 8], 8),
        ("uint8", -1, [1, 1, 8, 255, 0], 0),
        ("uint16", 0.5, [0, 0, 8, 65534, 65535], 65535),
        ("int8", None, [-32767, 0, 8, 32767, -32768], -32768),
        ("int32", 1, [-(2**31) + 256, 0, 8, 2**31 - 256, 1], 1),
        ("float64", -9, [-(2.0**40), 0, 7.75, 2.0**40, -9], -9),
    ],
)
def test_values_are_scaled_rounded_and_kept_off_the_nodata(dtype, nodata, wanted, reserved):
    stored = np.array([[-(2.0**40), 0, 7.75, 2.0**40, np.nan]])
    encoding = Encoding.choose([Band(scale=0.5, offset=3)], np.dtype(dtype), nodata, gaps=True)
    assert encoding.nodata == reserved
    assert encoding.encode(Image.of(0.5 * stored + 3)).ravel().tolist() == wanted


def test_bands_are_written_in_gdals_terms_and_in_envis():
    dataset = gdal.GetDriverByName("MEM").Create("", 8, 8, 2)
    write_bands(dataset, [Band(wavelength=450, fwhm=20), Band(wavelength=900, fwhm=30, bad=True)])
    imagery = dataset.GetRasterBand(2).GetMetadata("IMAGERY")
    assert imagery == {"CENTRAL_WAVELENGTH_UM": "0.9", "FWHM_UM": "0.03"}
    assert dataset.GetMetadata("ENVI") == {
        "wavelength": "{450, 900}",
        "fwhm": "{20, 30}",
        "bbl": "{1, 0}",
        "wavelength_units": "Nanometers",
    }


@pytest.mark.parametrize(
    ("unit", "value"),
    [("mm", "0.0005"), ("Millimeters", "0.0005"), ("µm", "0.5"), ("μm", "0.5"), ("", "0.5")],
)
def test_a_wavelength_in_any_unit_is_read_in_nanometres(tmp_path, unit, value):
    tags = {"wavelength": value, "wavelength_units": unit}
    path = write(tmp_path / "a.tif", np.ones((8, 8), "f"), Metadata=[tags])
    assert open_raster(path, "x", Progress()).bands[0].wavelength == pytest.approx(500)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("lacking", [0, 1])
def test_an_envi_file_is_cut_short_by_a_single_byte(tmp_path, lacking, packed):
    content = bytes(5 + 8 * 9 * 3 * 2 - lacking)
    (tmp_path / "a.img").write_bytes(gzip.compress(content) if packed else content)
    header = "ENVI\nsamples = 8\nlines = 9\nbands = 3\ndata type = 12\nheader offset = 5\n"
    (tmp_path / "a.hdr").write_text(f"{header}file compression = {int(packed)}\n")
    assert envi.is_cut_short(gdal.Open(str(tmp_path / "a.img"))) == bool(lacking)


@pytest.mark.parametrize(
    ("top", "feathered", "alpha"), [(255, 2, True), (1, 0, True), (254, 0, False), (255, 3, False)]
)
def test_alpha_is_opaque_on_most_visible_pixels(top, feathered, alpha):
    values = np.zeros((10, 10))
    values[:4] = top
    values[:4, :feathered] = 100
    dataset = in_memory(10, 10)
    dataset.GetRasterBand(1).SetColorInterpretation(gdal.GCI_AlphaBand)
    assert is_alpha(dataset.GetRasterBand(1), lambda window: window.cut(values), (10, 10)) == alpha


def test_overviews_halve_down_to_a_thumbnail_and_skip_gaps():
    found = [overviews.factors((9, side)) for side in (2048, 2049, 8192)]
    assert found == [[4], [4, 8], [4, 8, 16]]
    values = np.float32([[[1, 3, 5, 9], [0, 0, 7, 9]]])
    assert overviews.averaged(values, Window(2, 1, 2, 4), 2, 0).tolist() == [[[1, 5, 9]]]


def test_a_full_spool_gives_up_the_cell_that_was_read_longest_ago():
    spool, out = Spool((2, 5), (2, 2), 2, np.dtype("u2"), 2), np.zeros((1, 2, 5))
    cells = list(spool.cells(Window(1, 1, 1, 4)))
    for number, cell in enumerate(cells):
        for plane in (0, 1):
            spool.put(cell, np.full((1, *cell.shape), 10 * plane + number), plane)
        spool.get(cells[0], Window(0, 0, 2, 5), [0], out)
    assert [spool.get(cell, Window(0, 0, 2, 5), [1], out) for cell in cells] == [True, False, True]
    assert out[0, 1].tolist() == [10, 10, 0, 0, 12]


def test_a_tiff_is_incomplete_without_its_last_byte_or_its_sidecars_end(tmp_path):
    path = write(tmp_path / "a.tif", np.ones((40, 300), "u1"), options=["TILED=YES"])
    assert _is_complete(path)
    (tmp_path / "a.tif.aux.xml").write_text("<PAMDataset></PAMDataset")
    assert not _is_complete(path)
    (tmp_path / "a.tif.aux.xml").unlink()
    os.truncate(path, path.stat().st_size - 1)
    assert not _is_complete(path)


def test_a_failed_write_names_its_cause_and_an_abandoned_one_leaves_nothing(tmp_path):
    assert "no room" in str(write_failure(tmp_path, OSError(errno.ENOSPC, "Full")))
    assert "(Denied)" in str(write_failure(tmp_path, OSError(errno.EACCES, "Denied")))
    with Staging() as staging:
        refusal(lambda: staging.reserve(tmp_path / "a.tif", "output", 2**60), f"{2**40:,} MB")
        staging.reserve(tmp_path / "a.tif", "output")
        staging.abandon()
    assert not list(tmp_path.iterdir())


def test_zeros_are_fill_where_they_begin_with_a_step_and_not_where_the_ground_fades():
    rows, cols = np.indices((60, 60))
    values = np.clip(12 * (np.hypot(rows - 15, cols - 40) - 4), 0, 100)
    wanted = np.zeros((60, 60), bool)
    wanted[:, :5] = wanted[40:43, 30:33] = True
    values[wanted] = values[50:52, 50:53] = 0  # the last patch is too small to judge
    whole = Window(0, 0, 60, 60)
    assert (zero_fill._find_fill(np.array([values] * 2), whole, (60, 60)) == wanted).all()
    wanted[:, 5:] = False  # one band is too little evidence for a small inner patch
    assert (zero_fill._find_fill(values[None], whole, (60, 60)) == wanted).all()


def test_regions_know_their_spans_and_the_images_edge():
    mask = np.zeros((9, 12), bool)
    mask[0:3, 1:6] = mask[5:9, 8:10] = True
    assert zero_fill._Regions(mask).spans.tolist() == [0, 5, 4]
    edge = zero_fill._image_edge(Window(0, 2, 3, 3), (3, 5))
    assert edge.tolist() == [[1, 1, 1], [0, 0, 1], [1, 1, 1]]


def test_a_result_in_counts_is_told_from_one_in_reflectance():
    scaled = raster_of(np.full((8, 8), 0.2), bands=[Band(scale=1e-4, offset=-0.1)])
    found = [holds_stored_values_of(raster_of(np.full((8, 8), v)), scaled) for v in (23, 26)]
    assert found == [False, True]  # 24.5 is the geometric mean of 0.2 and 3,000


def test_two_layers_with_one_band_are_tiles_if_they_share_under_half_their_ground():
    def check(right, size=1):
        layers = [(grid(1), "a.tif"), (grid(size, right), "b.tif")]
        rasters = [raster_of(np.ones((10, 10)), t, [Band("red")], name=n) for t, n in layers]
        return require_one_scene(rasters, Progress())

    assert check(5) is None and check(6, size=2) is None
    refusal(lambda: check(6), "another tile")


def test_a_band_without_a_known_gain_gets_a_pans_if_it_is_alone():
    (alone,) = band_gains(raster_of(np.ones((8, 8))), "auto")
    own, usual = band_gains(raster_of(np.ones((2, 8, 8)), bands=[Band(mtf=0.2), Band()]), "auto")
    assert alone < own == 0.2 < usual


def test_an_acquisition_is_short_lines_without_placeholders():
    found = acquisition(platform=" A\n B ", product_id="x" * 999, sun_azimuth="NaN", other=None)
    assert found == {"platform": "A B", "product_id": "x" * 200}


def test_a_librarys_spectra_are_averaged_over_each_band_and_deleted_channels_bridged(tmp_path):
    rows = "400,0,1\n450,-1e34,1\n500,100,1\n600,0,-0.5\n"
    path = table_of(tmp_path, f"wavelength,peak,flat\n{rows}")
    library = read_library(path, cube_of([450, 500, 590], fwhm=20), 2)
    assert library.names == ["peak", "flat"]
    assert library.spectra == pytest.approx(np.array([[50, 1], [95, 0.96], [10, 0]]), abs=0.5)
    assert read_library(path, cube_of([386, 500, 614]), 2).spectra[:, 0].tolist() == [0, 100, 0]
    refusal(lambda: read_library(path, cube_of([384, 500]), 2), "384 to 500")
    refusal(lambda: read_library(path, cube_of([500, 616]), 2), "500 to 616")
    refusal(lambda: read_library(path, cube_of([500, 550]), 1), "2 spectra")


def test_a_library_may_have_a_row_for_each_spectrum(tmp_path):
    path = table_of(tmp_path, "wavelength,400,500,600,700\nsoil,5,7,9,9\ngrass,8,6,2,1\n")
    library = read_library(path, cube_of([450, 550]), 2)
    assert (library.names, library.spectra.tolist()) == (["soil", "grass"], [[6, 7], [8, 4]])


def test_response_curves_are_averaged_over_each_band_and_a_mere_leak_is_dropped(tmp_path):
    path = table_of(tmp_path, "wavelength,a,b\n400,0,0.04\n500,1,0.04\n600,0,0.04\n900,0,1\n")
    matrix = spectral.table_response(path, cube_of([440, 460, 480, 500])).matrix
    assert matrix == pytest.approx(np.array([[0.4, 0.6, 0.8, 0.95], [0] * 4]), abs=0.01)
    refusal(lambda: spectral.table_response(path, cube_of([950, 960])), "500 to 900", "950 to 960")


def test_a_table_of_wavelengths_is_sorted_by_band_and_brought_to_nanometres(tmp_path):
    path = table_of(tmp_path, "3,0.7,0.03\n1,0.5,0.01\n2,0.6,0.02\n4,0.8,0.04\n")
    bands = spectral.with_wavelengths(cube_of([None] * 4), path).bands
    assert [(b.wavelength, b.fwhm) for b in bands] == [(500, 10), (600, 20), (700, 30), (800, 40)]
    limits = [spectral.nanometres(np.array(ends)) for ends in ([200, 20_000], [199, 500], [1, 21])]
    assert [ends is None for ends in limits] == [False, True, True]


def test_a_written_table_keeps_nine_digits_and_runs_no_formula(tmp_path):
    tables.write_table(tmp_path / "a.csv", [[1 / 3, -2, " =1", "\tx", "a-b"]])
    assert (tmp_path / "a.csv").read_text() == "0.333333333,-2,' =1,'\tx,a-b\n"
    path = table_of(tmp_path, "a\n1.5\n1e999\n")
    refusal(lambda: tables.read_table(path, "table"), "too large")


@pytest.mark.parametrize(
    ("make", "titles"),
    [
        (made_up.airbus, ["PAN", "MS"]),
        (made_up.maxar, ["PAN", "MS"]),
        (made_up.landsat, ["PAN", "reflective", "thermal"]),
        (made_up.sentinel2, ["10 m", "20 m", "60 m"]),
    ],
)
def test_a_products_layers_are_named_for_their_groups(tmp_path, make, titles):
    rasters = open_any(make(tmp_path), "input", Log().progress, None)
    assert [raster.name.rpartition(" (")[2][:-1] for raster in rasters] == titles
    assert all(raster.name.startswith(raster.acquisition["product_id"]) for raster in rasters)
    assert [raster.bands[0].role is Role.PAN for raster in rasters] == [t == "PAN" for t in titles]


def test_the_times_in_vendors_file_names_are_read():
    assert maxar._seconds_apart("18DEC31235958-P2AS.IMD", "19JAN01000003-M2AS.IMD") == 5
    assert str(maxar._time("18OCT01022604-P2AS.IMD")) == "2018-10-01 02:26:04"
    satellite, time = airbus._shot("DIM_PHR1A_P_202001021030405_ORT.XML")
    assert (satellite, str(time)) == ("PHR1A", "2020-01-02 10:30:40")


@pytest.mark.parametrize(
    "read",
    [
        lambda items: items.number("text"),
        lambda items: items.number("huge"),
        lambda items: items.number("tiny"),
        lambda items: items.positive("zero"),
        lambda items: items.part("absent"),
        lambda items: items.index("absent"),
        lambda items: Metadata.read(items.path),
    ],
)
def test_metadata_without_a_usable_value_is_refused(read):
    items = {"text": "a", "huge": "1.5e12", "tiny": "8e-13", "zero": "0", "fine": "9e11 2e-12 0"}
    metadata = Metadata.of("absent.xml", items)
    assert metadata.numbers("fine") == [9e11, 2e-12, 0]
    with pytest.raises(ProductError, match=r"absent\.xml"):
        read(metadata)


def test_a_file_in_an_archive_leads_back_to_the_archive(tmp_path):
    archive = paths.normalised(str(table_of(tmp_path, "").rename(tmp_path / "a.zip")))
    assert paths.on_disk(f"/vsizip/{archive}/in/b.tif") == archive
    assert paths.on_disk(f"/vsizip/{{{archive}}}/b.tif") == archive
    assert paths.on_disk(f"/vsizip/{archive}x/b.tif") is None
    assert paths.likeness("x/LC08_B4.TIF", "y/LC08_MTL.txt") == 5


def test_stacked_layers_take_the_finest_grid_the_widest_type_and_any_gaps():
    coarse = replace(raster_of(np.ones((8, 8)), grid(2)), dtype=np.dtype("u1"), nodata=7)
    fine = replace(raster_of(np.full((16, 16), 2), grid(1), name="b.tif"), dtype=np.dtype("i1"))
    both = alignment.stack([coarse, fine], Progress())
    assert (both.shape, both.dtype, both.nodata, both.may_have_gaps) == ((16, 16), "i2", 7, True)
    assert both.names == {0: "a", 1: "b"}
    assert both.source.read(Window(0, 15, 1, 1)).data.ravel() == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("found", "is_kept"),
    [(Georeference(grid(2), UTM), True), (Georeference(grid(2)), False), (Georeference(), False)],
)
def test_an_airbus_image_is_placed_by_its_metadata_unless_its_file_says_it_all(
    tmp_path, found, is_kept
):
    placed = airbus._place(Metadata.read(made_up.airbus(tmp_path).as_posix()), found)
    assert placed.transform == (grid(2) if is_kept else (600000, 2, 0, 4000000, 0, -2))


@pytest.mark.parametrize(
    ("make", "name", "old", "new", "cause"),
    [
        (made_up.airbus, "DIM*_MS_*", "Data_Files>", "x>", "no bands"),
        (made_up.enmap, "*.XML", "bandID", "x", "no bands"),
        (made_up.landsat, "*.txt", "FILE_NAME", "x", "no bands"),
        (made_up.maxar, "*-M2AS*.IMD", "BAND_", "x", "no bands"),
        (made_up.maxar, "*.TIL", "TILE_", "x", "no tiles"),
        (made_up.sentinel2, "MTD_MSI*", "_B", "_x", "no bands"),
    ],
)
def test_metadata_that_lists_nothing_is_refused(tmp_path, make, name, old, new, cause):
    path, edited = make(tmp_path), next(tmp_path.rglob(name))
    edited.write_text(edited.read_text().replace(old, new))
    refusal(lambda: open_any(path, "input", Progress(), None), cause)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1,400\n2,500\n3,600\n", [[1, 400], [2, 500], [3, 600]]),
        ("0,45\n0,55\n0,65\n", [[0.45], [0.55], [0.65]]),
        ("2,1\n3,2\n4,1\n", [[2.1], [3.2], [4.1]]),
        ("400,10\n410,35\n", [[400.1], [410.35]]),
        ("nm,fwhm\n400,10\n410,25\n", [[400, 10], [410, 25]]),
    ],
)
def test_a_comma_between_whole_numbers_is_decimal_unless_they_look_like_columns(
    tmp_path, text, values
):
    assert tables.read_table(table_of(tmp_path, text), "table").values.tolist() == values


@pytest.mark.parametrize(("rows", "is_stream"), [(2048, False), (2049, True)])
def test_a_tiff_in_huge_compressed_strips_is_decoded_only_once(tmp_path, rows, is_stream):
    options = ["COMPRESS=DEFLATE", f"BLOCKYSIZE={rows}", "SPARSE_OK=YES"]
    dataset = gdal.GetDriverByName("GTiff").Create(
        str(tmp_path / "a.tif"), 4096, 9000, 1, 2, options
    )
    del dataset
    assert packing_of(gdal.Open(str(tmp_path / "a.tif")), []) == (
        Packing((rows, 4096), True, True) if is_stream else None
    )


def test_a_wavelength_that_is_stated_as_a_range_outranks_one_in_the_name(tmp_path):
    tags = {"Metadata": [{"wavelength": "450-510nm"}], "Description": ["Blue 900 nm"]}
    path = write(tmp_path / "a.tif", np.ones((8, 8), "f"), **tags)
    (band,) = open_raster(path, "x", Progress()).bands
    assert (band.wavelength, band.fwhm) == (480, 60)


@pytest.mark.parametrize(
    ("read", "changes", "cause"),
    [
        ("cube", {"List_Fwhm_Vnir": "10"}, "differ in length"),
        ("cube", {"L2ScaleVnirMax": "0.5"}, "L2ScaleVnirMax"),
        ("place", {"Product_LRcorner_easting": "70"}, "out of order"),
        ("place", {"Product_LRcorner_northing": "930"}, "out of order"),
        ("place", {"Epsg_Code": "1234567"}, "no EPSG code"),
    ],
)
def test_prismas_attributes_are_refused_if_they_contradict_themselves(read, changes, cause):
    items = {"List_Cw_Vnir": "500 600", "List_Fwhm_Vnir": "10 10", "Epsg_Code": "32632"}
    items.update(L2ScaleVnirMin="0.5", L2ScaleVnirMax="1")
    items.update(Product_ULcorner_easting="100", Product_ULcorner_northing="900")
    items.update(Product_LRcorner_easting="310", Product_LRcorner_northing="690")
    call = {
        "cube": lambda found: prisma._cube_bands(Metadata.of("a", found), "Vnir"),
        "place": lambda found: prisma._georeference(Metadata.of("a", found), (8, 8)),
    }[read]
    assert call(items)
    with pytest.raises(ProductError, match=cause):
        call({**items, **changes})


def raw_raster(side, degrees, turn=0.0):
    """Its RPCs span so many degrees around 10 E on the equator, turned by `turn` radians."""

    def terms(*first):
        return " ".join(map(str, [*first, *[0] * (20 - len(first))]))

    rpc = {"LAT_OFF": 0, "LONG_OFF": 10, "HEIGHT_OFF": 0, "HEIGHT_SCALE": 1}
    rpc.update(LAT_SCALE=degrees / 2, LONG_SCALE=degrees / 2)
    cos, sin = np.cos(turn), np.sin(turn)
    for axis, slopes in (("LINE", (sin, -cos)), ("SAMP", (cos, sin))):
        rpc.update({f"{axis}_OFF": (side - 1) / 2, f"{axis}_SCALE": side / 2})
        rpc.update({f"{axis}_NUM_COEFF": terms(0, *slopes), f"{axis}_DEN_COEFF": terms(1)})
    place = Georeference(rpc={key: str(value) for key, value in rpc.items()})
    return replace(raster_of(np.indices((side, side))), georeference=place)


def test_parallel_raw_layers_are_placed_without_resampling():
    coarse, log = raw_raster(40, 0.02), Log()
    placed, geometry = alignment.align(raw_raster(80, 0.01), coarse, log.progress)
    assert placed is coarse and geometry.step == (4, 4) and log.find("RPCs, over flat ground")
    assert geometry.origin == pytest.approx((-40, -40), abs=0.01)


def test_a_turned_raw_layer_is_warped_only_as_far_as_the_search_reaches():
    fine, coarse = raw_raster(80, 0.01), raw_raster(400, 0.2, turn=0.3)
    warped, geometry = alignment.align(fine, coarse, Progress())
    assert warped.shape == (20 + 2 * MARGIN,) * 2
    assert geometry.origin == pytest.approx((-4 * MARGIN,) * 2, abs=2)
    offset = (np.add(geometry.origin, 4 * 100.5) - 40) / 4
    cos, sin = np.cos(0.3), np.sin(0.3)
    wanted = 199.5 + np.array([[cos, sin], [-sin, cos]]) @ offset
    assert warped.source.read(Window(100, 100, 1, 1)).data.ravel() == pytest.approx(
        wanted, abs=0.03
    )


def test_a_lone_variable_is_named_after_itself(tmp_path):
    made_up.write_hdf5(tmp_path / "a.nc", {}, {"in/blue": made_up.stored(1)[0]})
    source = f'NETCDF:"{(tmp_path / "a.nc").as_posix()}":/in/blue'
    assert open_raster(source, "x", Progress()).names == {0: "blue"}


def test_an_output_whose_sidecar_cannot_be_moved_is_reported(tmp_path):
    def publish():
        with Staging(progress=Log().progress) as staging:
            partial = staging.reserve(tmp_path / "a.img", "output")
            partial.with_name(f"{partial.name}.hdr").touch()
            (tmp_path / "a.img.hdr" / "in the way").mkdir(parents=True)

    refusal(publish, "a.img", "cannot be written")


def test_a_warped_edge_rings_below_zero_only_in_a_band_that_has_negatives():
    step = np.tile(np.repeat([0.0, 100], 8), (16, 1))
    flipped = raster_of([step, step - 1], (X + 0.5, 1, 0, Y - 16, 0, 1))
    warped = alignment.on_grid_of(raster_of(step, grid(1)), flipped, Progress())
    lowest = warped.source.read(Window(4, 4, 8, 8)).data.min(axis=(1, 2))
    assert lowest[0] == 0 and lowest[1] < -3


def test_of_a_repeated_variable_the_finest_is_joined_and_tables_are_not(tmp_path):
    shapes = {"coarse/b": (16, 24), "fine/b": (32, 48), "tiny/b": (8, 12), "fine/table": (4, 48)}
    arrays = {name: np.full(shape, shape[0], np.uint16) for name, shape in shapes.items()}
    made_up.write_hdf5(tmp_path / "a.nc", {}, arrays)
    dataset, elsewhere = joined(gdal.Open(str(tmp_path / "a.nc")), 8)
    assert dataset.ReadAsArray().tolist() == arrays["fine/b"].tolist() and not elsewhere


def test_a_products_own_band_among_others_keeps_a_file_name_from_naming_them():
    bands = [Band(name=name) for name in ("blue", "green", "red", "nir")]
    plain = raster_of(np.ones((4, 8, 8)), bands=bands, name="S2A_MSIL2A_20200101.tif")
    assert all(band.wavelength for band in _by_its_own_marks(plain).bands)
    known = replace(plain, bands=[replace(bands[0], role=Role.SPECTRAL), *bands[1:]])
    assert not any(band.wavelength for band in _by_its_own_marks(known).bands)


@pytest.mark.parametrize(
    ("text", "read", "words"),
    [
        ("wavelength bbl\n400 0\n500 0\n600 0\n", "with_wavelengths", "every band as bad"),
        ("wavelength,a\n40,0\n50,1\n60,0\n", "table_response", "out of range"),
        ("wavelength,a,b\n40,2,3\n50,4,3\n60,2,5\n", "read_library", "out of range"),
    ],
)
def test_a_table_that_leaves_no_usable_wavelength_is_refused(tmp_path, text, read, words):
    path, cube = table_of(tmp_path, text), cube_of([400, 500, 600])
    calls = {
        "with_wavelengths": lambda: spectral.with_wavelengths(cube, path),
        "table_response": lambda: spectral.table_response(path, cube),
        "read_library": lambda: read_library(path, cube, 2),
    }
    refusal(calls[read], words)


def test_a_mask_without_an_area_is_refused():
    line = bytes(ogr.CreateGeometryFromWkt("LINESTRING (2 -4, 8 -6)").ExportToWkb())
    refusal(lambda: Mask(Polygons((line,)), Georeference(grid(1)), (10, 10)), "no polygons")


def test_a_layer_that_lies_elsewhere_is_not_put_on_a_grid():
    here, there = (raster_of(np.ones((8, 8)), grid(1, right)) for right in (0, 500))
    refusal(lambda: alignment.on_grid_of(here, there, Progress()), "overlap")


def test_columns_may_be_padded_with_spaces_on_both_sides(tmp_path):
    path = table_of(tmp_path, "400.5  1.5  \n 500.5 2.5 \n600.5   3.5\n")
    values = tables.read_table(path, "x").values
    assert values.tolist() == [[400.5, 1.5], [500.5, 2.5], [600.5, 3.5]]
