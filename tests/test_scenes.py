"""Which layers make one scene, and how its bands stay together. All metadata here is made up."""

import gzip
import os
import tarfile

import numpy as np
import pytest
from osgeo import gdal
from scipy import ndimage
from support import Log, grid, ground, read, reduce, refusal, spectral_tags, wkt, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.grid import Window
from bandfusion.algorithms.core.settings import FusionOptions
from bandfusion.algorithms.core.tiling import Tiling
from bandfusion.algorithms.files.rpc import Rpc
from bandfusion.algorithms.pipeline.opening import open_each

METRES = {"02": 10, "03": 10, "04": 10, "05": 20, "06": 20, "07": 20, "08": 10, "8A": 20}
METRES.update({"11": 20, "12": 20})
SENTINEL2 = ["B2", "B3", "B4", "B5", "B6", "B7", "B8", "B8A", "B11", "B12"]
INSIDE = np.s_[:, 16:-16, 16:-16]


def counts(values):
    return np.rint(values).astype(np.uint16)


def opened(layers, parameter="input", log=None):
    return open_each(layers, parameter, (Log() if log is None else log).progress)


def names(rasters):
    return [band.name for raster in rasters for band in raster.bands]


def pixels(raster):
    return raster.source.read(Window.whole(raster.shape)).data


def tags(**items):
    return "".join(f"<{tag}>{text}</{tag}>" for tag, text in items.items())


def rms(first, second):
    return np.sqrt(np.mean((first - second)[INSIDE] ** 2, axis=(1, 2)))


def sentinel2(folder, truth=None, *, date="2023-08-21", right=0, saturated=(), sun=30):
    """`saturated` lists bands with the slices in which they are flagged."""
    truth = 2 * ground(96, 10) if truth is None else truth
    images = folder / "GRANULE/tile/IMG_DATA"
    images.mkdir(parents=True)
    listed = ""
    for (band, metres), values in zip(METRES.items(), truth):
        values = counts(values if metres == 10 else reduce(values[None], 2)[0])
        values[dict(saturated).get(band, np.s_[:0])] = 65535
        write(images / f"T33_B{band}.jp2", values, grid(metres, right))
        listed += tags(IMAGE_FILE=f"GRANULE/tile/IMG_DATA/T33_B{band}")
    facts = tags(
        PRODUCT_START_TIME=f"{date}T10:00:00Z", PRODUCT_URI=folder.name, QUANTIFICATION_VALUE=10000
    )
    granule = tags(Granule=listed)
    (folder / "MTD_MSIL1C.xml").write_text(tags(Product=facts + granule))
    angles = tags(Mean_Sun_Angle=tags(ZENITH_ANGLE=sun, AZIMUTH_ANGLE=sun))
    (images.parent / "MTD_TL.xml").write_text(tags(Tile=angles))
    return folder


def maxar(folder, times, truth):
    """One view of an order. `times` are in the names of its PAN and its MS."""
    images = (truth.mean(axis=0), reduce(truth))
    tils = []
    for kind, letters, time, values in zip(("PAN", "MUL"), ("P", "BGRN"), times, images):
        til = folder / f"order_P001_{kind}" / f"{time}-{kind[0]}2AS-0123_01_P001.TIL"
        til.parent.mkdir(exist_ok=True)
        image = write(til.with_suffix(".TIF"), counts(values), grid(1 if kind == "PAN" else 4))
        groups = (f"BEGIN_GROUP = BAND_{x}\nEND_GROUP = BAND_{x}\n" for x in letters)
        til.with_suffix(".IMD").write_text("".join(groups) + 'satId = "WV02";')
        til.write_text(
            f'BEGIN_GROUP = TILE_1\nfilename = "{image.name}";\nULColOffset = 0;\n'
            "ULRowOffset = 0;\nEND_GROUP = TILE_1"
        )
        tils.append(til)
    return tils


def neo_primary(folder, kind, suffix, bands, values):
    """A raw image in two tiles. Its RPCs put 0.001 degrees at the middle of its 96 PAN pixels."""
    side, name = values.shape[-1], f"PNEO4_202111151358313_{kind}_SEN_PWOI_1_1_1_F_1"
    own = folder / f"IMG_01_PNEO4_{kind}"
    own.mkdir()
    files = ""
    for number, tile in enumerate(np.split(counts(values), 2, axis=-1), 1):
        path = write(own / f"IMG_{name}_{suffix}_R1C{number}.TIF", tile)
        files += f'<Data_File tile_R="1" tile_C="{number}">'
        files += f'<DATA_FILE_PATH href="{path.name}"/></Data_File>'
    for number, band in enumerate(bands, 1):
        files += tags(Raster_Index=tags(BAND_ID=band, BAND_INDEX=number))
    model = tags(Component=f'<COMPONENT_PATH href="RPC_{name}.XML"/>')
    facts = tags(MISSION="PNEO", MISSION_INDEX=4, RASTER_GEOMETRY="SENSOR", Data_Files=files)
    facts += f'<NTILES_SIZE nrows="{side}" ncols="{side // 2}"/>'
    dim = own / f"DIM_{name}.XML"
    dim.write_text(tags(Dimap_Document=facts + tags(Rational_Function_Model=model)))
    terms = {"SAMP_NUM": {2: 1}, "LINE_NUM": {3: -1}, "SAMP_DEN": {1: 1}, "LINE_DEN": {1: 1}}
    terms = {f"{key}_COEFF_{n}": terms[key].get(n, 0) for key in terms for n in range(1, 21)}
    axes = {"LONG": (15, 1e-3), "LAT": (45, 1e-3), "HEIGHT": (0, 100)}
    axes["LINE"] = axes["SAMP"] = ((side - 1) / 2, side / 2)
    validity = "".join(tags(**{f"{k}_OFF": a, f"{k}_SCALE": b}) for k, (a, b) in axes.items())
    model = tags(Global_RFM=tags(GroundtoImage_Values=tags(**terms), RFM_Validity=validity))
    (own / f"RPC_{name}.XML").write_text(tags(Dimap_Document=tags(Rational_Function_Model=model)))
    return dim


def neo(folder):
    truth = ground(96)
    return [
        neo_primary(folder, "PAN", "P", ["P"], truth.mean(axis=0)),
        neo_primary(folder, "MS", "RGBN", ["R", "G", "B", "NIR"], reduce(truth[[2, 1, 0, 3]])),
    ]


@pytest.mark.parametrize("vendor", ["airbus", "maxar"])
def test_both_metadata_files_of_a_bundle_are_one_product(tmp_path, vendor):
    both = (
        neo(tmp_path) if vendor == "airbus" else maxar(tmp_path, ["18OCT01022604"] * 2, ground(96))
    )
    results = [
        read(workflows.sharpen(layers, tmp_path / "out.tif", method="gsa"))
        for layers in (both, both[1])
    ]
    assert len(results[0]) == 4
    np.testing.assert_array_equal(*results)


def test_a_products_own_band_file_adds_nothing(tmp_path):
    product = sentinel2(tmp_path / "a")
    assert names(opened([*product.rglob("*_B0?.jp2"), product])) == SENTINEL2


def test_each_view_of_a_stereo_order_has_its_own_pan(tmp_path):
    times = (["18SEP30235959", "18OCT01000000"], ["18OCT01000052"] * 2)
    truths = [ground(96, seed=seed) for seed in (0, 1)]
    views = [maxar(tmp_path, *view) for view in zip(times, truths)]
    for tils, truth in zip(views, truths):
        for til in tils:
            pan, ms = opened(til)
            assert (pixels(pan) == counts(truth.mean(axis=0))).all()
            assert (pixels(ms) == counts(reduce(truth))).all()
    refusal(lambda: opened(tmp_path), "several products")
    views[0][0].with_suffix(".IMD").unlink()
    refusal(lambda: opened(views[0][1], "pan"), "no PAN beside it")


def test_neos_rgbn_files_have_their_rpcs(tmp_path):
    _, dim = neo(tmp_path)
    (right,) = opened(next(dim.parent.glob("*_RGBN_R1C2.TIF")))
    for raster, middle in zip([*opened(dim), right], [(48, 48), (12, 12), (0, 12)]):
        degrees = Rpc(raster.georeference.rpc).to_degrees(np.array([middle], float))
        assert degrees[0] == pytest.approx([15, 45], abs=1e-6)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"date": "2023-08-26"}, ("2023-08-21", "2023-08-26", "each date")),
        ({"right": 840}, ("another tile", "mosaic")),
        ({"right": 9000}, ("another tile", "mosaic")),
        ({}, ("repeats bands",)),
    ],
)
def test_two_dates_or_tiles_are_refused(tmp_path, other, cause):
    both = [sentinel2(tmp_path / "a"), sentinel2(tmp_path / "b", **other)]
    error = refusal(lambda: workflows.sharpen(both, tmp_path / "out.tif"), "'a ", "'b ", *cause)
    assert error.parameter == "input"


def test_plain_files_need_a_sign_of_being_two_scenes(pair):
    def files(values, *stems):
        return [pair.other_ms(values, name=f"{stem}.tif") for stem in stems]

    stack, band = pair.ms_values, pair.ms_values[0]
    refusal(lambda: opened(files(stack, "ms_2020-01-05", "ms_2020-02-05")), "2020-02-05")
    refusal(lambda: opened(files(band, "20200105_B4", "20200205_B4")), "2020-02-05")
    refusal(lambda: opened([pair.ms, pair.other_ms(stack, grid(4, 160))]), "another tile")
    assert len(opened(files(stack, "vnir", "swir"))) == 2
    assert len(opened(files(band, "20200105_B4", "20200205_B5"))) == 2
    # A drone's two cameras have the same colours, at two resolutions.
    colours = spectral_tags([480, 560, 660, 840])
    cameras = [pair.other_ms(stack, Metadata=colours), pair.other_pan(pair.truth, Metadata=colours)]
    assert len(opened(cameras)) == 2


def displaced(truth, kind):
    """The same ground, as a scene with other georeferencing errors shows it."""
    rows, cols = np.indices(truth.shape[1:], float)
    turn = 0.02 * (kind == "turn")
    places = [rows + 3 + turn * (cols - 64), cols - 2 - turn * (rows - 64)]
    return np.array([ndimage.map_coordinates(band, places, mode="reflect") for band in truth])


@pytest.mark.parametrize("kind", ["shift", "turn"])
@pytest.mark.parametrize("align_to", ["fine", "coarse"])
def test_all_bands_move_together_under_another_dates_guide(tmp_path, align_to, kind):
    truth = 2 * ground(128, 10)
    truths = {"coarse": truth, "fine": displaced(truth, kind)}
    product, guide = (sentinel2(tmp_path / name, values) for name, values in truths.items())
    options = FusionOptions(align_to=align_to)
    result = read(
        workflows.sharpen(
            product, tmp_path / "out.tif", guide=guide, method="hypersharpening", options=options
        )
    )
    assert (rms(result, truths[align_to]) < 0.1 * rms(*truths.values())).all()


def test_a_group_that_cannot_be_matched_moves_with_the_others(pair):
    pan = pair.other_pan(np.roll(pair.pan_values, 8, axis=1))
    ramp = np.broadcast_to(np.arange(24, dtype="f") * 8 + 3.5, (24, 24))
    thermal = pair.other_ms(ramp + 200, grid(8), Description=["LWIR"])
    result = read(workflows.pansharpen(pan, [pair.ms, thermal], pair.out, method="gsa"))
    assert (result[4] - 200 - np.arange(192))[32:-32, 32:-32].mean() == pytest.approx(-8, abs=0.5)


def test_a_layer_that_is_both_input_and_guide_stays_with_the_guide(pair):
    sharp = pair.other_pan(pair.truth[:3])
    coarse = pair.other_ms(reduce(pair.truth[[3, 1]], shift=(3, 0)))
    result = read(workflows.sharpen([sharp, coarse], pair.out, guide=sharp))
    assert (result[:3] == pair.truth[:3]).all()


def cube_of(folder, truth):
    return write(folder / "cube.tif", reduce(truth, 4), grid(40))


@pytest.mark.parametrize("align_to", ["fine", "coarse"])
def test_a_cube_under_a_guide_of_two_resolutions_keeps_the_chosen_positions(tmp_path, align_to):
    truth = 2 * ground(128, 20)
    truths = {"coarse": truth, "fine": displaced(truth, "shift")}
    guide, cube = sentinel2(tmp_path / "guide", truths["fine"][::2]), cube_of(tmp_path, truth)
    # This ground is exactly linear in the guides, which leaves the network nothing to gain.
    options = FusionOptions(align_to=align_to)
    settings = {"guide": guide, "options": options, "method": "hypersharpening"}
    result = read(workflows.sharpen(cube, tmp_path / "out.tif", **settings))
    assert (rms(result, truths[align_to]) < 0.1 * rms(*truths.values())).all()
    if align_to == "coarse":
        tiled = workflows.sharpen(cube, tmp_path / "out.tif", tiling=Tiling(64, 2), **settings)
        np.testing.assert_allclose(read(tiled), result, rtol=2e-3)


def test_a_cube_of_another_place_is_refused_under_a_guide_of_two_resolutions(tmp_path):
    guide = sentinel2(tmp_path / "guide", 2 * ground(192, 10))
    cube = cube_of(tmp_path, ground(192, 20, seed=5))
    refusal(lambda: workflows.sharpen(cube, tmp_path / "o.tif", guide=guide), "cube.tif", "match")


FIRE = {"12": np.s_[20:22, 20:22]}
GLINT = {**dict.fromkeys(("02", "03", "04"), np.s_[39:43, 39:43]), "08": np.s_[40:42, 40:42]}


@pytest.mark.parametrize("saturated", [FIRE, GLINT], ids=["fire", "glint"])
def test_saturated_pixels_spoil_no_others(tmp_path, saturated):
    clean = read(workflows.sharpen(sentinel2(tmp_path / "clean"), tmp_path / "out.tif"))
    log, product = Log(), sentinel2(tmp_path / "flagged", saturated=saturated)
    result = read(workflows.sharpen(product, tmp_path / "out.tif", progress=log.progress))
    flagged = np.zeros(clean.shape, bool)
    for index, (band, metres) in enumerate(METRES.items()):
        own = np.zeros((960 // metres,) * 2, bool)
        own[saturated.get(band, np.s_[:0])] = True
        flagged[index] = np.kron(own, np.ones((metres // 10,) * 2, bool))
    assert (np.isnan(result) == flagged).all() and log.warned("flagged as saturated")
    # Under a glint, the other bands have no guide to follow.
    unguided = np.isnan(result[0])
    assert np.nanmax(np.abs(result - clean)[:, ~unguided]) < 200


def test_only_sentinel2_has_the_flag_and_its_stacks_keep_it(tmp_path):
    values = counts(ground(48, 10))
    values[9, 5, 7] = 65535
    for bands, gaps in ((SENTINEL2, {9: 1}), ([""] * 10, {})):
        (raster,) = opened(write(tmp_path / "stack.tif", values, grid(20), Description=bands))
        image = raster.source.read(Window.whole(raster.shape))
        assert {band: gap.sum() for band, gap in image.band_gaps.items()} == gaps
        assert image.valid.all() and (image.data.max() < 2000) == bool(gaps)


def test_a_saturated_pixel_near_the_collar_keeps_its_other_bands(tmp_path):
    values = counts(ground(48, 10))
    values[:, :, :4], values[9, 5, 7] = 0, 65535
    path = write(tmp_path / "stack.tif", values, grid(20), nodata=0, Description=SENTINEL2)
    image = opened(path)[0].source.read(Window(0, 4, 48, 44))
    assert image.valid.all() and image.band_gaps[9].sum() == 1


def test_unknown_sun_angles_are_left_out(tmp_path):
    facts = opened(sentinel2(tmp_path / "a", sun="NaN"))[0].acquisition
    assert set(facts) == {"acquisition_time", "product_id"}


@pytest.mark.parametrize("delivered", [False, True])
def test_a_landsat_band_that_was_not_recorded_is_left_out(tmp_path, delivered):
    files = tags(FILE_NAME_BAND_4="LM01_B4.TIF", FILE_NAME_BAND_5="LM01_B5.TIF")
    facts = tags(PRODUCT_CONTENTS=files + tags(PRESENT_BAND_4="M", PRESENT_BAND_5="Y"))
    facts += tags(SENSOR_ID="MSS", REFLECTANCE_MULT_BAND_4="NULL", REFLECTANCE_ADD_BAND_4="NULL")
    facts += tags(REFLECTANCE_MULT_BAND_5=0.25, REFLECTANCE_ADD_BAND_5=-1)
    (tmp_path / "LM01_MTL.xml").write_text(tags(LANDSAT_METADATA_FILE=facts))
    write(tmp_path / "LM01_B5.TIF", np.full((8, 8), 12, np.uint8), grid(60))
    if delivered:
        write(tmp_path / "LM01_B4.TIF", np.zeros((8, 8), np.uint8), grid(60))
    log = Log()
    (raster,) = opened(tmp_path, log=log)
    assert names([raster]) == ["B5"] and (pixels(raster) == 2).all() and log.warned("has no B4")


def test_enmap_level_1c_is_radiance(tmp_path):
    name = "ENMAP01-____L1C-DT0000001867_20220724T104526Z"
    cube = write(tmp_path / f"{name}-SPECTRAL_IMAGE.TIF", np.full((2, 8, 8), 500, "u2"), grid(30))
    bands = "".join(
        f'<bandID number="{number}">'
        + tags(wavelengthCenterOfBand=centre, FWHMOfBand=6, GainOfBand=2e-5, OffsetOfBand=0.04)
        + "</bandID>"
        for number, centre in ((1, 418), (2, 424))
    )
    facts = tags(specific=tags(backgroundValue=0, bandCharacterisation=bands))
    facts += tags(product=tags(image=tags(merge=tags(name=cube.name))))
    (tmp_path / f"{name}-METADATA.XML").write_text(tags(level_X=facts))
    for path in (cube, tmp_path):
        (raster,) = opened(path)
        assert [(b.wavelength, b.unit) for b in raster.bands] == [
            (418, "W/(m2 sr nm)"),
            (424, "W/(m2 sr nm)"),
        ]
        np.testing.assert_allclose(pixels(raster), 0.05, 1e-6)


def swath(path, values):
    """It covers the same bent piece of ground, whatever its size."""
    down, across = np.indices(values.shape[-2:]) / values.shape[-1]
    places = np.array([15 + 0.02 * across + 0.004 * down**2, 45 - 0.015 * down + 0.003 * across])
    arrays = str(write(path.with_suffix(".places.tif"), places))
    items = {"X_DATASET": arrays, "Y_DATASET": arrays, "X_BAND": "1", "Y_BAND": "2"}
    items.update(PIXEL_OFFSET="0", LINE_OFFSET="0", PIXEL_STEP="1", LINE_STEP="1", SRS=wkt(4326))
    dataset = gdal.Open(str(write(path, values)), gdal.GA_Update)
    dataset.SetMetadata(items, "GEOLOCATION")
    return path


@pytest.mark.parametrize("both", [True, False])
def test_a_swath_keeps_its_place_as_control_points(pair, both):
    pan = (swath if both else write)(pair.folder / "fine.tif", pair.pan_values)
    ms, log = swath(pair.folder / "coarse.tif", pair.ms_values), Log()
    options = FusionOptions(extent=Window(40, 24, 100, 120))
    workflows.pansharpen(pan, ms, pair.out, method="gsa", options=options, progress=log.progress)
    result = gdal.Open(str(pair.out))
    ours = gdal.Transformer(result, None, ["METHOD=GCP_TPS"]).TransformPoint(0, 50, 60)[1]
    source = gdal.Open(str(ms))
    theirs = gdal.Transformer(source, None, ["METHOD=GEOLOC_ARRAY"]).TransformPoint(0, 18.5, 25)[1]
    assert ours == pytest.approx(theirs, abs=1e-5)  # a tenth of a fine pixel
    assert "WGS 84" in result.GetGCPProjection() and log.warned(
        "geolocation arrays.*control points"
    )


def test_a_swath_under_a_map_is_refused_with_the_remedy(pair):
    ms = swath(pair.folder / "swath.tif", pair.ms_values)
    refusal(lambda: workflows.pansharpen(pair.pan, ms, pair.out), "swath.tif", "gdalwarp -geoloc")


def test_an_archive_that_was_downloaded_again_is_read(tmp_path):
    product, archive = sentinel2(tmp_path / "a"), tmp_path / "download.tar.gz"
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(product, "a")
    whole = archive.read_bytes()
    os.truncate(archive, len(whole) // 2)
    refusal(lambda: opened(archive), "download.tar.gz")
    archive.write_bytes(whole)
    for ours, theirs in zip(opened(archive), opened(product)):
        np.testing.assert_array_equal(pixels(ours), pixels(theirs))


def test_a_gzipped_envi_file_that_was_downloaded_again_is_read(pair):
    path = pair.folder / "ms.bsq"
    gdal.Translate(str(path), str(pair.ms), format="ENVI")
    header, whole = path.with_suffix(".hdr"), gzip.compress(path.read_bytes())
    header.write_text(header.read_text() + "file compression = 1\n")
    path.write_bytes(whole[: len(whole) // 2])
    refusal(lambda: opened(path), "ms.bsq")
    path.write_bytes(whole)
    assert (pixels(*opened(path, "ms")) == pair.ms_values).all()
