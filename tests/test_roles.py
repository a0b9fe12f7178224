"""A band's role and resolution are read before they are guessed, and the user has the last word."""

import numpy as np
import pytest
from osgeo import gdal, gdal_array
from scipy import ndimage
from support import Log, ergas, grid, ground, read, reduce, refusal, wkt, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.image import Image
from bandfusion.algorithms.files.reader import open_raster
from bandfusion.algorithms.measurement.soft_bands import find_soft_bands
from bandfusion.algorithms.workflows import FusionOptions

NUMBERS = ["B2", "B3", "B4", "B8", "B5", "B6", "B7", "B8A", "B11", "B12"]
WORDS = ["blue", "green", "red", "nir", "rededge1", "rededge2", "rededge3", "nir08"]
WORDS += ["swir16", "swir22"]
SIDE = 120


def doubled(values):
    return values.repeat(2, -2).repeat(2, -1)


def names(path):
    return [band.get("description") for band in gdal.Info(str(path), format="json")["bands"]]


class Stack:
    """Sentinel-2's 10 m bands, and its 20 m bands doubled, in one file."""

    def __init__(self, folder):
        self.folder = folder
        self.truth = ground(SIDE, 10)[[0, 1, 2, 6, 3, 4, 5, 7, 8, 9]]
        self.coarse = reduce(self.truth[4:], 2).round().astype("i2")
        self.values = np.concatenate([self.truth[:4].round().astype("i2"), doubled(self.coarse)])
        self.path = self.save("stack", self.values, NUMBERS)

    def save(self, name, values, bands=None, size=10):
        described = {"Description": bands} if bands else {}
        return write(self.folder / f"{name}.tif", values, grid(size), **described)

    def sharpened(self, layers, log=None, guide=None, **options):
        output = workflows.sharpen(
            layers,
            self.folder / "out.tif",
            guide=guide,
            options=FusionOptions(**options),
            progress=(Log() if log is None else log).progress,
        )
        self.names = names(output)
        return read(output)


@pytest.fixture
def stack(tmp_path):
    return Stack(tmp_path)


def warped(path, crs, size, kernel="near"):
    """The part that has no collar. It is moved off its zone's meridian, so that the grid turns."""
    moved = gdal.Translate("", str(path), format="MEM")
    moved.SetGeoTransform(grid(10, right=150_000))
    whole = gdal.Warp(
        "", moved, format="MEM", dstSRS=f"EPSG:{crs}", xRes=size, yRes=size, resampleAlg=kernel
    )
    for number, name in enumerate(names(path), 1):
        whole.GetRasterBand(number).SetDescription(name or "")
    output = path.with_name(f"warped_{path.name}")
    gdal.Translate(
        str(output), whole, srcWin=[12, 12, whole.RasterXSize - 24, whole.RasterYSize - 24]
    )
    return output


def from_a_turned_grid(band, factor, order):
    """The band as a sensor with `factor` times the pixel size shows it, back on its own grid."""
    turn = np.array([[0.98, -0.2], [0.2, 0.98]])
    middle, side = np.array(band.shape) / 2, int(1.5 * len(band) / factor)
    seen = ndimage.affine_transform(
        ndimage.gaussian_filter(band, 0.45 * factor),
        turn * factor,
        middle - turn @ [side / 2, side / 2] * factor,
        (side, side),
        mode="reflect",
    )
    back = np.linalg.inv(turn) / factor
    return ndimage.affine_transform(seen, back, side / 2 - back @ middle, band.shape, order=order)


def test_dim_8_bit_bands_are_all_sharpened(pair):
    """As over snow or a calm sea: two bands have a few levels, and two have dozens."""
    scales = np.array([12, 12, 250, 250], "f")[:, None, None]
    ms, log = pair.other_ms((reduce(pair.truth) / scales).round().astype("u1")), Log()
    options = FusionOptions(data_type="float32")
    ms = gdal.Translate(str(pair.folder / "dim.img"), str(ms), format="ENVI").GetDescription()
    fused = read(
        workflows.sharpen([ms, pair.pan], pair.out, options=options, progress=log.progress)
    )
    assert len(fused) == 4 and not log.find("classes")
    assert (fused % 1 != 0).mean(axis=(1, 2)).min() > 0.5


@pytest.mark.parametrize(
    ("crs", "size", "kernel"),
    [
        (4326, 8.983e-5, "near"),
        (4326, 8.983e-5, "bilinear"),
        (3857, 10, "near"),
        (32634, 10, "near"),
    ],
)
def test_a_named_stack_is_sharpened_in_any_crs(stack, crs, size, kernel):
    path, log = warped(stack.path, crs, size, kernel), Log()
    truth = read(warped(stack.save("truth", stack.truth), crs, size, kernel))
    given, fused = read(path), stack.sharpened(path, log)
    assert (fused[:4] == given[:4]).all() and stack.names == NUMBERS
    assert ergas(truth[4:], fused[4:]) < 0.6 * ergas(truth[4:], given[4:])
    assert log.find("Bands B5, B6, B7, B8A, B11, B12: sharpened")


def test_names_give_no_resolution_to_a_result_or_to_a_stack_of_large_pixels(stack):
    stack.sharpened(stack.path)
    again = (stack.folder / "out.tif").rename(stack.folder / "again.tif")
    for path in (again, stack.save("at_20_m", stack.truth, NUMBERS, 20)):
        refusal(lambda path=path: stack.sharpened(path), "no band that is sharper", "`roles`")


def test_an_index_angles_and_a_dem_change_nothing_and_are_carried_along(stack):
    expected = stack.sharpened(stack.path)
    near, far = stack.values[[3, 9]].astype(float)
    slope = np.indices((SIDE, SIDE)).sum(axis=0) / 1000
    added = np.stack([(near - far) / (near + far), 35 + slope, ground(SIDE, seed=4)[0], near / far])
    values = np.concatenate([stack.values, added]).astype("f")
    bands = [*NUMBERS, "NBR", "sun_zenith", "elevation", "my_ratio"]
    fused = stack.sharpened(stack.save("more", values, bands))
    assert np.abs(fused[:10] - expected).max() <= 0.5 and stack.names == bands
    assert (fused[10:] == values[10:]).all()


@pytest.mark.parametrize("size", [5, 30])
def test_a_dem_on_a_grid_of_its_own_is_carried_along(stack, size):
    heights = ground(SIDE * 10 // size, seed=4)[:1].astype("i2")
    fused = stack.sharpened([stack.save("dem", heights, size=size), stack.path])
    assert (fused[1:] == stack.sharpened(stack.path)).all()
    assert np.isin(fused[0], heights).all()


def test_an_index_that_is_given_alone_is_sharpened_or_guides(stack):
    guide = stack.save("ndvi", stack.values[3])
    fused = stack.sharpened(stack.save("lai", stack.coarse[3], size=20), guide=guide)
    assert ergas(stack.truth[7:8], fused) < 0.7 * ergas(stack.truth[7:8], stack.values[7:8])


def container(path, variables):
    """`variables` gives each name's pixels. All cover the stack's ground."""
    dataset = gdal.GetDriverByName("netCDF").CreateMultiDimensional(str(path))
    root, axes = dataset.GetRootGroup(), {}
    for side in {values.shape[-1] for values in variables.values()}:
        left, size, _, top, _, _ = grid(10 * SIDE / side)
        axes[side] = []
        for axis, start, step in (("y", top, -size), ("x", left, size)):
            name = axis if side == SIDE else f"{axis}{side}"
            dimension = root.CreateDimension(name, f"HORIZONTAL_{axis.upper()}", None, side)
            centres = root.CreateMDArray(
                name, [dimension], gdal.ExtendedDataType.Create(gdal.GDT_Float64)
            )
            centres.WriteArray(start + step * (np.arange(side) + 0.5))
            axes[side].append(dimension)
    for name, values in variables.items():
        dates = [root.CreateDimension(f"{name}_time", None, None, n) for n in values.shape[:-2]]
        code = gdal_array.NumericTypeCodeToGDALTypeCode(values.dtype.type)
        array = root.CreateMDArray(
            name, [*dates, *axes[values.shape[-1]]], gdal.ExtendedDataType.Create(code)
        )
        array.SetNoDataValueDouble(-9999)
        array.SetScale(1e-4)
        array.SetSpatialRef(gdal.osr.SpatialReference(wkt()))
        array.WriteArray(values)
    return path


@pytest.mark.parametrize("form", ["netCDF", "two grids", "Zarr", "HDF5", "one by one"])
def test_a_variable_for_each_band_scores_as_a_stack_does(stack, form):
    if form == "Zarr" and not gdal.GetDriverByName("Zarr"):
        pytest.skip("GDAL reads Zarr since 3.4")
    arrays = [*stack.values[:4], *(stack.coarse if form == "two grids" else stack.values[4:])]
    layers = container(stack.folder / "scene.nc", dict(zip(WORDS, arrays)))
    if form == "HDF5":
        layers = layers.rename(layers.with_suffix(".h5"))
    elif form == "Zarr":
        gdal.MultiDimTranslate(str(stack.folder / "scene.zarr"), str(layers), format="Zarr")
        layers = stack.folder / "scene.zarr"
    elif form == "one by one":
        layers = [f'NETCDF:"{layers}":{word}' for word in WORDS]
    log = Log()
    fused = stack.sharpened(layers, log)
    result = open_raster(stack.folder / "out.tif", "ms", log.progress)
    order = [WORDS.index(name) for name in stack.names]
    assert sorted(order) == list(range(10))
    assert log.find("they are Sentinel-2's 20 m bands")
    if form != "HDF5":  # whose driver knows no CF conventions
        assert result.georeference.transform == pytest.approx(grid(10)) and result.nodata == -9999
        assert [band.scale for band in result.bands] == pytest.approx([1e-4] * 10)
    expected = stack.sharpened(stack.save("same", stack.values[order], [NUMBERS[i] for i in order]))
    truth = stack.truth[order]
    assert ergas(truth, fused) == pytest.approx(ergas(truth, expected), rel=0.05)


def test_a_container_of_several_dates_is_refused(stack):
    variables = {"red": stack.values[:2], "nir": stack.values[2:4]}
    path = container(stack.folder / "series.nc", variables)
    refusal(lambda: stack.sharpened(path), "series.nc", "dates", "subdatasets")


@pytest.mark.parametrize("order", [0, 1, 3])
@pytest.mark.parametrize("factor", [3.3, 13])
def test_an_enlargement_from_a_turned_grid_is_found(factor, order):
    values = ground(208).copy()
    values[3] = from_a_turned_grid(values[3], factor, order)
    (soft,) = find_soft_bands([Image.of(values.round())], range(4))
    assert soft.index == 3 and 0.6 * factor < 2 * soft.own_sigma < 1.6 * factor


@pytest.mark.parametrize("apart", [False, True])
def test_thermal_inside_a_mosaic_is_sharpened(stack, apart):
    sharp = ground(288, 4)
    heat = 29000 + sharp[2] - 0.5 * sharp[3]
    values = np.stack([*sharp, from_a_turned_grid(heat, 13, 1)]).round().astype("u2")
    bands, log = ["Blue", "Green", "Red", "NIR", "LWIR"], Log()
    if apart:
        guide = stack.save("colours", values[:4], bands[:4], 0.02)
        fused = stack.sharpened(stack.save("heat", values[4], bands[4:], 0.02), log, guide)
    else:
        fused = stack.sharpened(stack.save("mosaic", values, bands, 0.02), log)
    assert log.find("Band LWIR: sharpened .* thermal")
    assert np.std(fused[-1] - heat) < 0.8 * np.std(values[4] - heat)


@pytest.mark.parametrize(
    "files",
    [
        ["nir", "swir1"],
        ["field_nir", "swir1", "swir2", "rededge"],
        ["msk_B04", "msk_B11"],
        ["B08", "B05", "B06", "B07"],
        ["first", "second"],
    ],
)
def test_a_lone_sharp_band_is_kept(stack, files):
    layers = [stack.save(files[0], stack.values[3])]
    layers += [stack.save(name, band, size=20) for name, band in zip(files[1:], stack.coarse)]
    fused = stack.sharpened(layers)
    assert len(fused) == len(files) and (fused[0] == stack.values[3]).all()


def test_a_band_that_passes_for_a_pan_is_named_in_a_warning_and_can_be_kept(stack):
    layers, log = [stack.save("a", stack.coarse, size=20), stack.save("z", stack.values[3])], Log()
    assert len(stack.sharpened(layers, log)) == 6 and log.warned("Band z: taken for a PAN.*`roles`")
    assert (stack.sharpened(layers, roles="z=spectral")[6] == stack.values[3]).all()


def test_the_user_overrules_names_and_guesses(stack):
    classes = doubled(4 + stack.coarse[:1] // 400)
    path = stack.save("scl", np.concatenate([stack.values, classes]), [*NUMBERS, "SCL"])
    log = Log()
    assert len(stack.sharpened(path, log)) == 10 and log.warned("SCL: class or quality.*`roles`")
    fused = stack.sharpened(path, roles="SCL=ancillary; B5, B6 = 10 m, 10=quality")
    assert stack.names == [*NUMBERS[:9], "SCL"]
    assert (fused[4:6] == stack.values[4:6]).all() and (fused[9] == classes).all()
    assert (stack.sharpened(path, bands="SCL, B5")[0] == classes).all()
    stack.sharpened(path, log, roles={"B12": "Thermal"})
    assert log.find("Band B12: sharpened .* thermal")


def test_the_user_gives_resolutions_where_names_are_silent(stack):
    named = warped(stack.path, 4326, 8.983e-5, "bilinear")
    bare = warped(stack.save("bare", stack.values), 4326, 8.983e-5, "bilinear")
    given, told = read(bare), stack.sharpened(bare, roles="5-10=20 m")
    assert np.std(told - stack.sharpened(named)) < 0.2 * np.std(told - given)


def test_the_other_tools_take_roles_too(pair):
    options = FusionOptions(roles="2=ancillary")
    fused = read(workflows.pansharpen(pair.pan, pair.ms, pair.out, options=options))
    assert (fused[1] == doubled(doubled(pair.ms_values[1]))).all()


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        ("B5", "'B5'"),
        ("=thermal", "'=thermal'"),
        ("B5=hot", "'hot'"),
        ("B99=thermal", "no band has that name"),
        ("0=thermal", "counted from 1"),
        ("B5=0 m", "'0 m'"),
        ("B5=9000 m", "up to 64"),
    ],
)
def test_roles_that_mean_nothing_are_refused(stack, roles, cause):
    assert refusal(lambda: stack.sharpened(stack.path, roles=roles), cause).parameter == "roles"


def test_a_size_in_metres_needs_a_crs(stack):
    path = write(stack.folder / "bare.tif", stack.values)
    refusal(lambda: stack.sharpened(path, roles="5-10=20 m"), "no CRS", "2 px")
    assert (stack.sharpened(path, roles="5-10=2 px") == stack.sharpened(path)).all()
