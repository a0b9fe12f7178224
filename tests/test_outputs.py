"""What is written: chosen bands, masks, pictures, ENVI, and how the file was made."""

import json
import struct

import numpy as np
import pytest
from osgeo import gdal, ogr, osr
from support import X, Y, grid, leftovers, read, refusal, spectral_tags, wkt, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.files.bands import Band
from bandfusion.algorithms.pipeline.selection import selected
from bandfusion.algorithms.workflows import FusionOptions, Tiling

CENTRES = {"B02": 492, "B03": 560, "B04": 665, "Red edge": 704, "B8A": 865, "B12": 2202}
BANDS = dict(enumerate(Band(name, wavelength=centre) for name, centre in CENTRES.items()))


def fuse(pair, ms=None, output=None, tiling=None, **options):
    options = FusionOptions(**options)
    output = output or pair.out
    return workflows.pansharpen(pair.pan, ms or pair.ms, output, options=options, tiling=tiling)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("3,2, 1", [2, 1, 0]),
        ("3 2 1", [2, 1, 0]),
        ("2-4; 6;", [1, 2, 3, 5]),
        ("3\u20131", [2, 1, 0]),
        ([1, "b8a"], [0, 4]),
        ("B4, red edge", [2, 3]),
        ("B02 B12", [0, 5]),
        ("500-700", [1, 2]),
        ("500 nm to 700 nm, 560", [1, 2]),
        ("0.8-2.5", [4, 5]),
        ("2.2 µm", [5]),
        (" ", [0, 1, 2, 3, 4, 5]),
    ],
)
def test_bands_as_people_type_them(choice, expected):
    assert selected(choice, BANDS, list(BANDS)) == expected


@pytest.mark.parametrize("choice", ["0", "7", "2-9", "B7", "1000-1200 nm", "1400", "-1"])
def test_bands_that_do_not_exist_are_refused(choice):
    refusal(lambda: selected(choice, BANDS, list(BANDS)), f"'{choice}'", "1 to 6")


def test_chosen_bands_come_out_as_among_all(pair):
    ms = pair.other_ms(pair.ms_values, Description=list("abcd"))
    whole = read(fuse(pair, ms))
    assert (read(fuse(pair, ms, bands="d, 1")) == whole[[3, 0]]).all()
    assert [band["description"] for band in gdal.Info(str(pair.out), format="json")["bands"]] == [
        *"da"
    ]


def triangle(path, crs=32633, right=0):
    x = X + right
    corners = [(20, 30), (150.2, 30), (20, 160.2), (20, 30)]
    ring = ", ".join(f"{x + across} {Y - down}" for across, down in corners)
    shape = ogr.CreateGeometryFromWkt(f"POLYGON (({ring}))")
    source, target = (osr.SpatialReference(wkt(code)) for code in (32633, crs))
    target.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    shape.Transform(osr.CoordinateTransformation(source, target))
    dataset = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    layer = dataset.CreateLayer("area", target, ogr.wkbPolygon)
    feature = ogr.Feature(layer.GetLayerDefn())
    feature.SetGeometry(shape)
    layer.CreateFeature(feature)
    return path


@pytest.mark.parametrize("crs", [32633, 4326])
def test_a_mask_cuts_the_result_and_changes_no_value(pair, crs):
    ms = pair.other_ms(pair.ms_values.astype("u2"))
    whole = read(fuse(pair, ms))
    cut = read(fuse(pair, ms, tiling=Tiling(48, 2), mask=triangle(pair.folder / "m.gpkg", crs)))
    inside = np.indices((131, 131)).sum(axis=0) < 130
    assert gdal.Open(str(pair.out)).GetGeoTransform() == grid(1, 20, 30)
    assert (np.isfinite(cut) == inside).all()
    assert np.abs(cut - whole[:, 30:161, 20:151])[:, inside].max() <= 1


@pytest.mark.usefixtures("plugin")
def test_a_mask_and_bands_in_processing(pair):
    import processing

    mask = triangle(pair.folder / "m.gpkg", 4326)
    expected = read(fuse(pair, mask=mask, bands=[3, 2]))
    values = {"PAN": pair.pan, "MS": pair.ms, "MASK": mask, "BANDS": "3,2", "OUTPUT": pair.out}
    processing.run("bandfusion:pansharpen", {key: str(value) for key, value in values.items()})
    np.testing.assert_array_equal(read(pair.out), expected)


def test_useless_masks_are_refused(pair):
    far = triangle(pair.folder / "far.gpkg", right=5000)
    refusal(lambda: fuse(pair, mask=far), "outside", "CRS")
    refusal(lambda: fuse(pair, mask=pair.ms), "mask layer cannot be read")


def test_a_picture_is_stretched_natural_colour_with_gaps(pair):
    pair.ms_values[:, :5] = np.nan
    ms = pair.other_ms(pair.ms_values, Metadata=spectral_tags([830, 480, 660, 550]))
    values = read(fuse(pair, ms))[[2, 3, 1]]
    picture = read(fuse(pair, ms, data_type="rgb8"))
    bands = gdal.Info(str(pair.out), format="json")["bands"]
    assert [(band["type"], band["colorInterpretation"]) for band in bands] == [
        ("Byte", colour) for colour in ("Red", "Green", "Blue")
    ]
    assert (np.isnan(picture) == np.isnan(values)).all()
    for shown, band in zip(picture[:, 20:], values[:, 20:]):
        unclipped = (shown > 1) & (shown < 255)
        assert (
            0.85 < unclipped.mean() < 1
            and np.corrcoef(shown[unclipped], band[unclipped])[0, 1] > 0.999
        )
    part = read(fuse(pair, ms, data_type="rgb8", extent=(X, Y - 100, X + 50, Y - 50)))
    assert np.abs(part - picture[:, 50:100, :50]).max() <= 1


def test_envi_has_a_full_header_that_names_no_folder(pair):
    ms = pair.other_ms(
        pair.ms_values.astype("i2"),
        nodata=-9999,
        Description=["blue", "green, {wide}", "red", "NIR"],
        Metadata=spectral_tags([480, 550, 660, 830], 60),
        Scale=[1e-4] * 4,
    )
    output = fuse(pair, ms, pair.folder / "out.img")
    header = (pair.folder / "out.img.hdr").read_text()
    for line in ("wavelength = {480, 550, 660, 830}", "fwhm = {60,", "data ignore value = -9999"):
        assert line in header
    for key in ("map info", "default bands = {3, 2, 1}", "data gain values", "bandfusion version"):
        assert header.count(key) == 1, header
    assert str(pair.folder) not in header and not leftovers(pair.folder)
    (pair.folder / "out.img.aux.xml").unlink(missing_ok=True)
    assert (read(output) == read(fuse(pair, ms))).all()
    assert gdal.Open(str(output)).GetRasterBand(3).GetDescription().startswith("red")
    refusal(lambda: fuse(pair, output=output, cloud_optimized=True), "ENVI", ".tif")


@pytest.mark.parametrize("cog", [False, True])
def test_a_file_records_how_it_was_made(cube, cog):
    cube.hsi_values[5] = 0
    hsi = write(cube.folder / "scene.tif", cube.hsi_values, grid(4))
    gdal.Open(str(hsi), gdal.GA_Update).SetMetadataItem("DATE_ACQUIRED", "2024-05-06")
    options = FusionOptions(cloud_optimized=cog, mask=triangle(cube.folder / "m.gpkg"))
    workflows.sharpen(hsi, cube.out, guide=cube.msi, method="regression", seed=3, options=options)
    items = gdal.Open(str(cube.out)).GetMetadata()
    ours = {
        key: json.loads(items[f"BANDFUSION_{key}"]) for key in ("METHODS", "PARAMETERS", "INPUTS")
    }
    assert items["acquisition_time"] == "2024-05-06" and items["BANDFUSION_VERSION"]
    assert ours["METHODS"] == {"Bands 1-32": "regression"} and ours["INPUTS"] == [
        "scene.tif",
        "msi.tif",
    ]
    assert (ours["PARAMETERS"]["seed"], ours["PARAMETERS"]["mask"]) == (3, "m.gpkg")
    assert (
        "Displacement" in items["BANDFUSION_MEASUREMENTS"] and "bad" in items["BANDFUSION_WARNINGS"]
    )
    assert cube.folder.name not in str(items)


def tiff_tags(path):
    """The first value of each tag, as readers other than GDAL see it."""
    content = path.read_bytes()
    (start,) = struct.unpack_from("<I", content, 4)
    (count,) = struct.unpack_from("<H", content, start)
    return dict(struct.iter_unpack("<H6xH2x", content[start + 2 :][: 12 * count]))


@pytest.mark.parametrize("cog", [False, True])
@pytest.mark.parametrize("names", ["blue green red nir", "red green blue nir", "a b c d"])
def test_the_fourth_8_bit_band_is_not_tagged_as_alpha(pair, names, cog):
    values = (pair.ms_values / 8).astype("u1")
    ms = pair.other_ms(values, options=["PHOTOMETRIC=MINISBLACK"], Description=names.split())
    tags = tiff_tags(fuse(pair, ms, cloud_optimized=cog))
    photometric, extra_samples, grey, rgb, unspecified = 262, 338, 1, 2, 0
    # A grey image has three extra samples, and only an RGB one can take the fourth for alpha.
    expected = {photometric: rgb, extra_samples: unspecified}
    assert tags.items() >= (expected if names.startswith("red") else {photometric: grey}).items()


def test_the_header_of_a_replaced_envi_file_goes_with_it(pair):
    output = pair.folder / "out.img"
    gdal.Translate(str(output), str(pair.ms), format="ENVI")
    assert (pair.folder / "out.hdr").exists()
    fuse(pair, output=output)
    assert [path.name for path in pair.folder.glob("*.hdr")] == ["out.img.hdr"]


@pytest.mark.parametrize("other", ["out.bsq", "out.raw"])
@pytest.mark.parametrize("output", ["out.img", "out.tif"])
def test_the_header_of_another_file_stays(pair, other, output):
    gdal.Translate(str(pair.folder / other), str(pair.ms), format="ENVI")
    for _ in range(2):
        fuse(pair, output=pair.folder / output)
    assert (read(pair.folder / other) == read(pair.ms)).all()
