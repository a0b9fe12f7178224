"""Hyperspectral fusion, file to file."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from osgeo import gdal
from scipy import ndimage
from support import CubeScene, Log, grid, psnr, read, refusal, spectral_tags, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.workflows import CnbtdSettings, FusionOptions, Tiling

QUICK = CnbtdSettings(4, 8, iterations=5)
SHARP = replace(QUICK, rank=0)


def fuse(scene, hsi=None, msi=None, settings=QUICK, **keywords):
    workflows.cnbtd(hsi or scene.hsi, msi or scene.msi, scene.out, settings=settings, **keywords)
    return read(scene.out)


def test_two_layers_are_enough(cube):
    log = Log()
    result = workflows.cnbtd(cube.hsi, cube.msi, cube.out, progress=log.progress)
    assert psnr(cube.truth, read(cube.out)) > 44
    assert log.find(rf"R = {result.terms} \(chosen from the data\), L = {result.rank} \(chosen")
    assert log.find("estimated from the two images") and log.find("objective fell .* converged")
    assert float(log.find(r"SNR: (\d+) dB")[1]) == pytest.approx(
        20 * np.log10(cube.truth.mean() / 3), abs=2
    )


@pytest.mark.parametrize("ratio", [1, 1.5, 2.5, 8])
def test_any_ratio(tmp_path, ratio):
    scene = CubeScene(tmp_path, 120, ratio=ratio)
    assert psnr(scene.truth, fuse(scene, settings=SHARP)) > 42


def test_a_pan_as_the_sharp_layer(cube):
    pan = write(cube.folder / "pan.tif", cube.msi_values.mean(axis=0), grid(1))
    enlarged = ndimage.zoom(cube.hsi_values, (1, 4, 4), grid_mode=True, mode="nearest")
    assert psnr(cube.truth, fuse(cube, msi=pan)) > psnr(cube.truth, enlarged) + 4


def test_the_msis_units_do_not_matter(cube):
    gains, offsets = (
        np.array([0.001, 5, 40, 1], "f")[:, None, None],
        np.array([0, -300, 9000, 50], "f")[:, None, None],
    )
    other = write(cube.folder / "other.tif", cube.msi_values * gains + offsets, grid(1))
    assert psnr(cube.truth, fuse(cube, msi=other)) == pytest.approx(
        psnr(cube.truth, fuse(cube)), abs=0.1
    )


def test_a_seed_repeats_its_result(cube):
    first = fuse(cube)
    assert (fuse(cube) == first).all() and (
        fuse(cube, settings=replace(QUICK, seed=1)) != first
    ).any()


@pytest.mark.parametrize("side", [64, 160])
def test_without_refine_the_output_is_the_product_of_the_factors(tmp_path, side):
    scene, table, raster = CubeScene(tmp_path, side), tmp_path / "e.csv", tmp_path / "a.tif"
    fused = fuse(scene, settings=replace(QUICK, refine=False), endmembers=table, abundances=raster)
    rows = list(csv.reader(table.read_text().splitlines()))
    values, maps = np.array(rows[1:], float), read(raster)
    assert (
        rows[0][:3] == ["band", "wavelength_nm", "endmember_1"]
        and (values[:, 1] == scene.wavelengths).all()
    )
    assert values.min() >= 0 and maps.min() >= 0
    np.testing.assert_allclose(np.tensordot(values[:, 2:], maps, 1), fused, rtol=1e-5)
    if side == 64:
        assert max(np.linalg.matrix_rank(image, 1e-4) for image in maps) <= QUICK.rank
        assert psnr(scene.truth, fuse(scene)) > psnr(scene.truth, fused) + 3


def test_refined_abundances_describe_the_refined_result(cube):
    table, raster = cube.folder / "e.csv", cube.folder / "a.tif"
    fused = fuse(cube, settings=CnbtdSettings(), endmembers=table, abundances=raster)
    spectra = np.loadtxt(table, delimiter=",", skiprows=1)[:, 2:]
    assert psnr(fused, np.tensordot(spectra, read(raster), 1)) > 38


def test_a_large_scene_has_no_seams_and_does_not_depend_on_tiles(tmp_path):
    scene = CubeScene(tmp_path, 288)
    whole, tiled = (fuse(scene, tiling=tiling) for tiling in (Tiling(512, 1), Tiling(128, 2)))
    assert np.abs(whole - tiled).max() < 2e-3 * np.ptp(whole)
    for fused in (tiled, fuse(scene, settings=replace(QUICK, rank=20, refine=False))):
        errors = np.square(fused - scene.truth).mean(axis=0)
        border = np.isin(np.arange(288), np.r_[92:100, 188:196])
        assert errors[border].mean() + errors[:, border].mean() < 2.1 * errors.mean()


def test_a_large_scene_that_is_mostly_nodata(tmp_path):
    scene = CubeScene(tmp_path, 384)
    gap = np.add(*np.indices((384, 384))) < 520
    fused = fuse(
        scene,
        msi=write(tmp_path / "m.tif", np.where(gap, np.nan, scene.msi_values), grid(1)),
        settings=SHARP,
        abundances=tmp_path / "a.tif",
    )
    assert (np.isnan(fused) == gap).all() and (np.isnan(read(tmp_path / "a.tif")) == gap).all()
    assert np.nanmean(np.abs(fused - scene.truth)) < 5


def test_bad_bands_stay_flagged_and_spoil_nothing(cube):
    values, tags = cube.hsi_values.copy(), spectral_tags(cube.wavelengths, 20)
    values[3], values[7], values[11] = np.random.default_rng(0).uniform(0, 3e4, (16, 16)), 0, -1
    values[20, 5, 5] = -1  # one missing value must not cost the whole pixel
    tags[3]["bbl"] = "0"
    fused = fuse(cube, write(cube.folder / "h.tif", values, grid(4), nodata=-1, Metadata=tags))
    dataset, good = gdal.Open(str(cube.out)), np.setdiff1d(range(32), [3, 7, 11])
    assert [n for n in range(32) if dataset.GetRasterBand(n + 1).GetMetadataItem("bbl") == "0"] == [
        3,
        7,
        11,
    ]
    assert np.isnan(fused[11]).all() and (fused[7] == 0).all()
    assert psnr(cube.truth[good], fused[good]) > psnr(cube.truth, fuse(cube)) - 1


def test_envi_headers_in_micrometres_and_out_of_order(cube):
    order, path = np.random.default_rng(0).permutation(32), cube.folder / "cube.bsq"
    gdal.Translate(
        str(path), str(write(cube.folder / "h.tif", cube.hsi_values[order], grid(4))), format="ENVI"
    )
    lists = {
        "wavelength": cube.wavelengths[order] / 1000,
        "fwhm": [0.02] * 32,
        "bbl": [0] + [1] * 31,
    }
    with path.with_suffix(".hdr").open("a") as header:
        header.write("wavelength units = Micrometers\n")
        header.writelines(
            f"{key} = {{{', '.join(map(str, values))}}}\n" for key, values in lists.items()
        )
    fused = fuse(cube, path)
    dataset = gdal.Open(str(cube.out))
    band, centre = dataset.GetRasterBand(2), cube.wavelengths[order[1]]
    assert band.GetMetadata() == {**spectral_tags([centre], 20)[0], "bbl": "1"}
    assert float(band.GetMetadataItem("CENTRAL_WAVELENGTH_UM", "IMAGERY")) == centre / 1000
    assert dataset.GetMetadataItem("bbl", "ENVI").startswith("{0, 1")
    assert psnr(cube.truth[order[1:]], fused[1:]) > 42


def test_the_response_comes_from_the_best_source_at_hand(cube):
    def source(**keywords):
        log = Log()
        score = psnr(cube.truth, fuse(cube, settings=SHARP, progress=log.progress, **keywords))
        found = log.find("Spectral response: (.*), with")[1]
        # These bands are not IKONOS's, and the product follows the response that it is given.
        assert score > 42 or found == "the IKONOS preset"
        return found

    tagged = write(
        cube.folder / "m.tif",
        cube.msi_values,
        grid(1),
        Metadata=spectral_tags([470, 630, 790, 950], 160),
    )
    table, preset = cube.folder / "r.csv", FusionOptions(sensor="ikonos")
    np.savetxt(table, cube.response, delimiter=",")
    assert source(msi=tagged) == "the layers' wavelengths"
    assert source(options=preset) == "the IKONOS preset"
    refusal(lambda: source(msi=tagged, options=preset), "do not fit the IKONOS preset")
    assert source(msi=tagged, options=preset, response_file=table) == "the table 'r.csv'"


def test_impossible_settings_are_refused_with_the_valid_range(cube):
    for settings, words in (
        ({"terms": 33}, ("`terms` cannot", "1 to 32")),
        ({"terms": -1}, ("`terms` cannot", "0 to 64")),
        ({"rank": 65}, ("`rank` cannot", "1 to 64")),
        ({"terms": 32, "rank": 60}, ("`rank` cannot", "1 to 50")),
        ({"smoothness": -0.1}, ("`smoothness`", "0 to 1000")),
        ({"penalty": 0}, ("`penalty`", "1e-06 to 1000")),
        ({"proximal": np.nan}, ("`proximal`", "0 to 1000")),
    ):
        refusal(lambda settings=settings: fuse(cube, settings=CnbtdSettings(**settings)), *words)
    thermal = write(
        cube.folder / "m.tif",
        cube.msi_values,
        grid(1),
        Metadata=spectral_tags([8000, 9000, 10000, 11000], 500),
    )
    refusal(lambda: fuse(cube, msi=thermal), "do not overlap", "400 to 1020 nm")
    refusal(
        lambda: fuse(cube, options=FusionOptions(sensor="landsat5"), msi=[cube.msi, thermal]),
        "8 bands",
        "4 or 6",
    )
    assert not cube.out.exists()


@pytest.mark.parametrize(
    "settings",
    [
        CnbtdSettings(1, 1, iterations=2),
        CnbtdSettings(20, 64, iterations=1),
        CnbtdSettings(4, 8, 1000, iterations=5),
    ],
)
def test_extreme_settings_still_give_an_image(cube, settings):
    assert psnr(cube.truth, fuse(cube, settings=settings)) > 30


def test_flat_layers(cube):
    hsi, msi = (
        write(cube.folder / f"{n}.tif", np.full((bands, 64 // n, 64 // n), 7.0), grid(n))
        for n, bands in ((4, 32), (1, 4))
    )
    assert np.allclose(fuse(cube, hsi, msi, report=cube.folder / "r.html"), 7, atol=0.1)
    refusal(lambda: fuse(cube, msi=msi), "No band of the sharp layer", "`msi`")
