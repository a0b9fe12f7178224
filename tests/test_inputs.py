"""Imagery as analysts have it. Fusion tools share one core, so each case runs through all three."""

import gzip
import zipfile
from functools import partial

import numpy as np
import pytest
from osgeo import gdal
from scipy import ndimage
from support import Log, ergas, grid, read, reduce, refusal, spectral_tags, wkt, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.workflows import CnbtdSettings, FusionOptions, Layer


def cnbtd(fine, coarse, output, **settings):
    workflows.cnbtd(coarse, fine, output, settings=CnbtdSettings(3, 6, iterations=2), **settings)
    return output


TOOLS = {
    "dccnp": partial(workflows.dccnp, model="fast"),
    "pansharpen": workflows.pansharpen,
    "cnbtd": cnbtd,
}
RPC = {
    **{f"{axis}_{key}": "96" for axis in ("LINE", "SAMP") for key in ("OFF", "SCALE")},
    **{f"{axis}_DEN_COEFF": "1" + " 0" * 19 for axis in ("LINE", "SAMP")},
    "LAT_OFF": "45",
    "LONG_OFF": "15",
    "HEIGHT_OFF": "0",
    "LAT_SCALE": "0.001",
    "LONG_SCALE": "0.001",
    "HEIGHT_SCALE": "500",
    "LINE_NUM_COEFF": "0 0 -1" + " 0" * 17,
    "SAMP_NUM_COEFF": "0 1" + " 0" * 18,
}


@pytest.fixture(params=TOOLS)
def fuse(request, pair):
    """Runs a tool on the scene, with either layer replaced."""

    def run(pan=None, ms=None, **options):
        run.log = Log()
        tool = TOOLS[request.param]
        return read(
            tool(
                pan or pair.pan,
                ms or pair.ms,
                pair.out,
                options=FusionOptions(**options),
                progress=run.log.progress,
            )
        )

    return run


def result_file(pair):
    return gdal.Open(str(pair.out))


def assert_as_good(truth, fused, clean, slack=1.03):
    assert ergas(truth, fused) < slack * ergas(truth, np.where(np.isnan(fused), np.nan, clean))


def test_reflectance_with_a_16_bit_pan(pair, fuse):
    reflectance = (pair.ms_values / 2000).astype("float64")
    fused = fuse(
        pair.other_pan((pair.pan_values * 30).astype("uint16")), pair.other_ms(reflectance)
    )
    assert result_file(pair).GetRasterBand(1).DataType == gdal.GDT_Float64
    assert np.allclose(fused.mean(axis=(1, 2)), reflectance.mean(axis=(1, 2)), rtol=0.005)
    refusal(lambda: fuse(ms=pair.other_ms(reflectance), data_type="uint16"), "round away")


def test_band_metadata_is_honoured_and_carried(pair, fuse):
    scales, names, colours = (
        [2.75e-5, 1e-4, 1e-4, 2e-4],
        ["blue", "green", "red", "nir"],
        [5, 4, 3, 0],
    )
    stored = (
        ((pair.ms_values / 2000 + 0.1) / np.array(scales)[:, None, None]).round().astype("uint16")
    )
    tags = spectral_tags([480, 560, 660, 830], 60)
    clean = fuse()
    fused = fuse(
        ms=pair.other_ms(
            stored,
            Scale=scales,
            Offset=[-0.1] * 4,
            Description=names,
            ColorInterpretation=colours,
            Metadata=tags,
        )
    )
    dataset = result_file(pair)
    for index, band in enumerate(dataset.GetRasterBand(n + 1) for n in range(4)):
        assert (band.GetScale(), band.GetOffset()) == pytest.approx((scales[index], -0.1))
        assert (band.GetDescription(), band.GetMetadata()) == (names[index], tags[index])
        assert band.GetColorInterpretation() == colours[index]
        assert np.abs((fused[index] * scales[index] - 0.1) * 2000 - clean[index]).mean() < 2


@pytest.mark.parametrize("offset", [(0.5, 0.5), (2.25, -1.5)])
def test_offset_origins_are_aligned(pair, fuse, offset):
    clean = fuse()
    fused = fuse(
        ms=pair.other_ms(reduce(pair.truth, shift=offset), grid(4, offset[1], offset[0])),
        coregister=False,
    )
    assert fuse.log.find("no shift to correct")
    _, _, _, top, _, _ = result_file(pair).GetGeoTransform()
    row = round(grid(1)[3] - top)
    place = np.s_[:, row : row + fused.shape[1], : fused.shape[2]]
    assert_as_good(pair.truth[place], fused, clean[place], 1.15)


def test_unequal_extents_are_cut_to_the_overlap(pair, fuse):
    clean = fuse()
    fused = fuse(
        pair.other_pan(pair.pan_values[:171, 7:], grid(1, 7)),
        pair.other_ms(pair.ms_values[:, 5:, :41], grid(4, 0, 20)),
    )
    assert result_file(pair).GetGeoTransform() == grid(1, 7, 20) and fused.shape == (4, 151, 157)
    assert_as_good(pair.truth[:, 20:171, 7:164], fused, clean[:, 20:171, 7:164], 1.15)


@pytest.mark.parametrize("kernel", ["cubic", "near"])
def test_an_ms_already_on_the_pan_grid_is_sharpened(pair, fuse, kernel):
    clean, path = fuse(), pair.folder / "enlarged.tif"
    gdal.Warp(str(path), str(pair.ms), xRes=1, yRes=1, resampleAlg=kernel)
    assert_as_good(pair.truth, fuse(ms=path), clean, 1.5)
    assert fuse.log.find("enlarged 4 times")


def test_another_crs_is_warped(pair, fuse):
    clean, path = fuse(), pair.folder / "geographic.tif"
    gdal.Warp(
        str(path),
        str(pair.ms),
        dstSRS="EPSG:32634",
        resampleAlg="lanczos",
        xRes=4,
        yRes=4,
        dstNodata=0,
    )
    fused = fuse(ms=path)
    assert fuse.log.find("warped") and result_file(pair).GetGeoTransform() == grid(1)
    assert np.isfinite(fused).mean() > 0.95
    assert_as_good(pair.truth, fused, clean, 2)  # resampled twice; unsharpened, it would be 4


@pytest.mark.parametrize("kind", ["south-up", "turned"])
def test_flipped_and_turned_grids_lose_nothing(pair, fuse, kind):
    left, _, _, top, _, _ = grid(4)
    if kind == "south-up":
        ms = pair.other_ms(pair.ms_values[:, ::-1], (left, 4, 0, top - 192, 0, 4))
    else:
        ms = pair.other_ms(pair.ms_values.transpose(0, 2, 1), (left, 0, 4, top, -4, 0))
    assert np.abs(fuse(ms=ms) - fuse()).mean() < 0.2


def test_a_pair_rotated_together_needs_no_warp(pair, fuse):
    turned = np.array([1000, 0.8, 0.6, 2000, 0.6, -0.8])
    coarse = turned * [1, 4, 4, 1, 4, 4]
    clean = fuse()
    fused = fuse(
        pair.other_pan(pair.pan_values, tuple(turned)), pair.other_ms(pair.ms_values, tuple(coarse))
    )
    assert np.allclose(fused, clean, atol=0.1) and np.allclose(
        result_file(pair).GetGeoTransform(), turned
    )


def test_a_pair_without_georeferencing_covers_one_extent(pair, fuse):
    clean = fuse()
    pan, ms = (
        write(pair.folder / "p.tif", pair.pan_values),
        write(pair.folder / "m.tif", pair.ms_values),
    )
    assert np.allclose(fuse(pan, ms), clean, atol=0.1) and fuse.log.find("cover one extent")
    assert result_file(pair).GetGeoTransform(can_return_null=True) is None
    fuse(pan, pair.ms)
    assert result_file(pair).GetGeoTransform() == grid(1)
    stretched = ndimage.zoom(pair.pan_values, 193 / 192, grid_mode=True, mode="nearest")
    assert fuse(write(pan, stretched), ms).shape == (4, 193, 193) and fuse.log.find("Ratio: 4.02")
    refusal(lambda: fuse(write(pan, pair.pan_values[:150]), ms), "m.tif", "cannot cover one extent")


def test_the_pans_rpcs_are_kept(pair, fuse):
    pan, ms = (
        write(pair.folder / "p.tif", pair.pan_values),
        write(pair.folder / "m.tif", pair.ms_values),
    )
    gdal.Open(str(pan), gdal.GA_Update).SetMetadata(RPC, "RPC")
    fuse(pan, ms)
    assert result_file(pair).GetMetadata("RPC") == gdal.Open(str(pan)).GetMetadata("RPC")
    part = fuse(pan, ms, extent=(15.0, 44.9995, 15.0005, 45.0))
    assert (
        part.shape == (4, 49, 49) and float(result_file(pair).GetMetadata("RPC")["SAMP_OFF"]) == 0
    )


def test_a_missing_crs_is_taken_from_the_other_layer(pair, fuse):
    fuse(pair.other_pan(pair.pan_values, crs=None))
    assert fuse.log.find("has no CRS") and "32633" in result_file(pair).GetProjection()


def test_a_crs_set_in_the_project_overrides_the_files(pair, fuse):
    mislabelled = str(pair.other_ms(pair.ms_values, crs=32610))
    assert np.allclose(fuse(ms=Layer(mislabelled, crs=wkt())), fuse())


@pytest.mark.parametrize("shift", [(0.6, -0.4), (-7.7, 5.2), (8, 8)])
def test_a_residual_shift_is_measured_and_corrected(pair, fuse, shift):
    clean, ms = fuse(), pair.other_ms(reduce(pair.truth, shift=shift))
    fused = fuse(ms=ms)
    assert fuse.log.shift() == pytest.approx(shift, abs=0.1)
    inner = np.s_[:, 12:-12, 12:-12]
    assert_as_good(pair.truth[inner], fused[inner], clean[inner], 1.15)
    assert ergas(pair.truth[inner], fuse(ms=ms, coregister=False)[inner]) > 1.1 * ergas(
        pair.truth[inner], fused[inner]
    )


def test_a_featureless_pair_is_left_alone(pair, fuse):
    random = np.random.default_rng(0)
    fuse(
        pair.other_pan(random.normal(100, 1, (192, 192))),
        pair.other_ms(random.normal(100, 1, (4, 48, 48))),
    )
    assert fuse.log.find("too few features")


def test_one_file_for_each_band_keeps_the_order_given(pair, fuse):
    order = [2, 0, 3, 1]
    files = [pair.other_ms(pair.ms_values[index], name=f"B{index}.tif") for index in order]
    assert np.allclose(fuse(ms=files), fuse(ms=pair.other_ms(pair.ms_values[order])), atol=0.01)
    files[0] = pair.other_ms(reduce(pair.truth[2:3], 8), grid(8), name="coarser.tif")
    fused = fuse(ms=files)
    assert result_file(pair).GetRasterBand(1).GetDescription() == "coarser"
    assert [
        np.argmin([np.abs(band - true).mean() for true in pair.truth]) for band in fused
    ] == order


def with_gap(pair, kind, gap):
    values = pair.ms_values.round()
    if kind in ("value", "huge", "nan", "untagged huge"):
        fill = {"value": -9999, "nan": np.nan}.get(kind, -3.4e38)
        return pair.other_ms(
            np.where(gap, fill, values).astype("f"),
            nodata=fill if kind in ("value", "huge") else None,
        )
    values = np.where(gap, 0 if kind == "collar" else 60000, values).astype("uint16")
    if kind == "alpha":
        alpha = np.where(gap, 0, 65535).astype("uint16")[None]
        return pair.other_ms(np.concatenate([values, alpha]), ColorInterpretation=[1, 0, 0, 0, 6])
    path = pair.other_ms(values)
    if kind == "mask":
        dataset = gdal.Open(str(path), gdal.GA_Update)
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(~gap * 255)
    return (
        Layer(str(path), nodata=tuple((band, 60000, 60000) for band in range(4)))
        if kind == "layer"
        else path
    )


@pytest.mark.parametrize(
    "kind",
    ["value", "nan", "huge", "untagged huge", "mask", "alpha", "layer", "collar", "parameter"],
)
def test_nodata_stays_nodata_and_leaves_no_halo(pair, fuse, kind):
    clean, gap = fuse(), np.add(*np.indices((48, 48))) < 30
    fused = fuse(ms=with_gap(pair, kind, gap), nodata=60000 if kind == "parameter" else None)
    gap = np.kron(gap, np.ones((4, 4))) > 0
    assert (np.isnan(fused) == gap).all()
    assert_as_good(pair.truth, fused, clean, 1.15)
    rim = ndimage.binary_dilation(gap, iterations=6)
    assert_as_good(pair.truth, np.where(rim, fused, np.nan), clean, 1.75)


def test_stripes_of_missing_pixels(pair, fuse):
    clean = fuse()
    pair.pan_values[np.arange(192) % 32 < 3] = pair.ms_values[:, 4::16] = np.nan
    fused = fuse(pair.other_pan(pair.pan_values), pair.other_ms(pair.ms_values))
    assert (
        np.isnan(fused[0])
        == np.isnan(pair.pan_values + np.kron(pair.ms_values[0], np.ones((4, 4))))
    ).all()
    assert_as_good(pair.truth, fused, clean, 1.25)


def test_dark_ground_does_not_turn_into_nodata(pair, fuse):
    pair.truth[:, 80:120, 80:120] = 0
    ms, pan = reduce(pair.truth).astype("uint16"), pair.truth.mean(axis=0).astype("uint16")
    ms[:, :, :4] = pan[:, :16] = 0
    fused = fuse(pair.other_pan(pan), pair.other_ms(ms))
    assert np.isnan(fused[:, :, :16]).all() and np.isfinite(fused[:, :, 16:]).all()
    assert fused[:, 95:105, 95:105].mean() < 10


def test_saturation_is_clipped_and_a_fourth_byte_band_is_no_alpha(pair, fuse):
    truth = np.clip((pair.truth - 450) * 0.8, 0, 255)
    pan, ms = pair.other_pan(truth.mean(axis=0) + 1), reduce(truth).clip(0, 255)
    exact = fuse(pan, pair.other_ms(ms.round()), nodata=-1)
    assert exact.min() >= 0 and exact.max() > 255
    fused = fuse(pan, pair.other_ms(ms.round().astype("uint8")), nodata=-1)
    assert np.abs(fused - exact.clip(0, 255)).max() <= 1.01
    assert result_file(pair).GetRasterBand(4).GetColorInterpretation() != gdal.GCI_AlphaBand


def test_negative_values_survive(pair, fuse):
    assert np.abs(fuse(ms=pair.other_ms(pair.ms_values - 600)).mean() + 600 - pair.truth.mean()) < 5


def test_an_empty_band_stays_empty_and_spoils_nothing(pair, fuse):
    clean = fuse()
    fused = fuse(ms=pair.other_ms(np.insert(pair.ms_values, 2, -1, axis=0), nodata=-1))
    assert np.isnan(fused[2]).all() and np.allclose(np.delete(fused, 2, axis=0), clean, atol=0.5)
    assert result_file(pair).GetRasterBand(3).GetMetadataItem("bbl") == "0"


def converted(source, kind, folder):
    folder.mkdir()
    if kind in ("envi", "hdr", "gzip"):
        path, header = folder / "m s.bsq", folder / "m s.hdr"
        gdal.Translate(str(path), source, format="ENVI")
        if kind == "gzip":
            path.write_bytes(gzip.compress(path.read_bytes()))
            header.write_text(header.read_text() + "file compression = 1\n")
        return header if kind == "hdr" else path
    if kind == "zip":
        with zipfile.ZipFile(folder / "m s.zip", "w") as archive:
            archive.write(source, "ms.tif")
        return f"/vsizip/{folder}/m s.zip/ms.tif"
    path = folder / f"m s.{kind}"
    gdal.Translate(
        str(path),
        source,
        creationOptions=["REVERSIBLE=YES", "QUALITY=100"] if kind == "jp2" else [],
    )
    return [f'NETCDF:"{path}":Band{number}' for number in (1, 2, 3, 4)] if kind == "nc" else path


@pytest.mark.parametrize("kind", ["envi", "hdr", "gzip", "jp2", "vrt", "nc", "zip"])
def test_other_formats_give_the_same_result(pair, kind):
    source, folder = str(pair.other_ms(pair.ms_values.astype("int16"))), pair.folder / "données été"
    ms = converted(source, kind, folder)
    before = sorted(folder.iterdir())
    fused = read(workflows.pansharpen(pair.pan, ms, pair.folder / "résultat net.tif"))
    assert (fused == read(workflows.pansharpen(pair.pan, source, pair.out))).all()
    assert sorted(folder.iterdir()) == before


def test_hdf_subdatasets_are_read_one_by_one_or_as_one_layer(pair):
    source, path = str(pair.other_ms(pair.ms_values.astype("int16"))), pair.folder / "ms.nc"
    gdal.Translate(str(path), source, creationOptions=["FORMAT=NC4", "WRITE_BOTTOMUP=NO"])
    fused = read(
        workflows.pansharpen(
            pair.pan, [f'HDF5:"{path}"://Band{number}' for number in (1, 2, 3, 4)], pair.out
        )
    )
    assert (fused == read(workflows.pansharpen(pair.pan, source, pair.out))).all()
    assert (fused == read(workflows.pansharpen(pair.pan, path, pair.out))).all()
