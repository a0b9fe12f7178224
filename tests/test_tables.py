"""Tables as people save them."""

import re

import numpy as np
import pytest
from support import grid, refusal, write

from bandfusion.algorithms.files.library import read_library
from bandfusion.algorithms.files.reader import open_raster
from bandfusion.algorithms.files.spectral import table_response, with_wavelengths
from bandfusion.algorithms.workflows import Progress

STYLES = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: "\n".join(
        ",".join(f'"{c.replace(".", ",")}"' for c in line.split(",")) for line in text.splitlines()
    ),
    "all quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "spaces and decimal commas": lambda text: text.replace(",", " ").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "title": lambda text: "Sensor 2, flight of 2024\n\n" + text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "trailing cells": lambda text: text.replace("\n", ",,\n") + ",,\n\n",
    "comments": lambda text: "# 1,2,3\n" + text + "Source: the maker\n",
}
any_style = pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)


@pytest.fixture
def rasters(cube):
    opened = [open_raster(cube.hsi, "HSI", Progress()), open_raster(cube.msi, "MSI", Progress())]
    yield opened
    opened.clear()  # pytest keeps the last test's fixtures until QGIS has shut GDAL down


def saved(folder, rows, style=STYLES["clean"]):
    path = folder / "table.csv"
    path.write_bytes(style("".join(",".join(map(str, row)) + "\n" for row in rows)).encode())
    return path


def curves(factor=1):
    wavelengths = np.arange(380.5, 1100, 5)
    values = np.exp(-(((wavelengths[:, None] - [470, 630, 790, 950]) / 60) ** 2)).round(4)
    return [
        ["wavelength", "B", "G", "R", "NIR"],
        *np.column_stack([wavelengths * factor, values]).tolist(),
    ]


@any_style
@pytest.mark.parametrize("factor", [1, 0.001])
def test_curves(tmp_path, rasters, style, factor):
    matrix = table_response(saved(tmp_path, curves(factor), style), *rasters).matrix
    expected = np.exp(
        -(((400 + 20 * np.arange(32) - np.array([[470], [630], [790], [950]])) / 60) ** 2)
    )
    np.testing.assert_allclose(matrix, expected, atol=0.02)


@any_style
@pytest.mark.parametrize("form", ["plain", "transposed", "labelled"])
def test_matrices(cube, rasters, style, form):
    rows = (cube.response.T if form == "transposed" else cube.response).tolist()
    if form == "labelled":
        rows = [[f"B{number}", *row] for number, row in enumerate(rows)]
    assert (table_response(saved(cube.folder, rows, style), *rasters).matrix == cube.response).all()


def test_a_pan_column_is_passed_over_and_named_bands_are_matched(cube, rasters):
    plain = table_response(saved(cube.folder, curves()), *rasters).matrix
    with_pan = [
        [row[0], "PAN" if index == 0 else 1, *row[1:]] for index, row in enumerate(curves())
    ]
    assert (table_response(saved(cube.folder, with_pan), *rasters).matrix == plain).all()
    named = open_raster(
        write(cube.folder / "m.tif", cube.msi_values[:2], grid(1), Description=["nir", "g"]),
        "MSI",
        Progress(),
    )
    assert (
        table_response(saved(cube.folder, curves()), rasters[0], named).matrix == plain[[3, 1]]
    ).all()


@any_style
@pytest.mark.parametrize("form", ["column", "row", "micrometres", "numbered", "with widths"])
def test_wavelengths(tmp_path, rasters, style, form):
    centres = (401.25 + 61.37 * np.arange(32)).round(2)
    rows = {
        "column": centres[:, None].tolist(),
        "row": [centres.tolist()],
        "micrometres": (centres[:, None] / 1000).round(5).tolist(),
        "numbered": [["band", "wavelength"], *enumerate(centres.tolist(), 1)],
        "with widths": [[centre, 9.5] for centre in centres.tolist()],
    }[form]
    bands = with_wavelengths(rasters[0], saved(tmp_path, rows, style)).bands
    assert [band.wavelength for band in bands] == centres.tolist()
    assert bands[0].fwhm == (9.5 if form == "with widths" else 20)


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        *((name, 1, 0) for name in ("bbl", "Bad Band List", "good", "use", "flag", "")),
        *((name, 0, 1) for name in ("bad", "bad_bands", "bad_flag", "invalid", "exclude")),
        ("is_bad", "FALSE", "TRUE"),
        ("valid", "yes", "no"),
    ],
)
def test_bad_bands_in_a_wavelength_table(tmp_path, rasters, heading, good, bad):
    rows = [[400.5 + index, bad if index in (4, 9) else good] for index in range(32)]
    path = saved(tmp_path, [["wavelength", heading], *rows])
    assert set(range(32)) - set(with_wavelengths(rasters[0], path).usable) == {4, 9}


@pytest.mark.parametrize(
    ("heading", "flags"),
    [("bad_bands", [0] + [1] * 31), ("flag", [1] + [0] * 31), ("bad", [5, 7, 8] + [""] * 29)],
)
def test_flags_that_could_mean_either_are_refused(tmp_path, rasters, heading, flags):
    rows = [["wavelength", heading], *([400.5 + index, flag] for index, flag in enumerate(flags))]
    refusal(lambda: with_wavelengths(rasters[0], saved(tmp_path, rows)), heading, "head it 'bbl'")


@pytest.mark.parametrize("form", ["headed", "bare", "labelled", "last", "transposed"])
def test_rows_go_by_their_band_numbers(tmp_path, rasters, form):
    numbers = sorted(range(1, 33), key=str)
    rows = [[f"B{n}" if form == "labelled" else n, 400.5 + n] for n in numbers]
    if form != "bare":
        rows.insert(0, ["band", "wavelength"])
    rows = {"last": [row[::-1] for row in rows], "transposed": zip(*rows)}.get(form, rows)
    bands = with_wavelengths(rasters[0], saved(tmp_path, rows)).bands
    assert [band.wavelength for band in bands] == [400.5 + n for n in range(1, 33)]


@pytest.mark.parametrize("row", ["Band {},{}", "{} {}", "  {}   {}.0", '"B{}";{}'])
def test_band_numbers_do_not_run_into_wavelengths(tmp_path, rasters, row):
    path = saved(tmp_path, [[row.format(n, 400 + n)] for n in range(1, 33)])
    bands = with_wavelengths(rasters[0], path).bands
    assert [band.wavelength for band in bands] == list(range(401, 433))


def test_a_matrix_goes_by_its_band_numbers(cube, rasters):
    rows = [[n, *cube.response[:, n - 1]] for n in sorted(range(1, 33), key=str)]
    assert (table_response(saved(cube.folder, rows), *rasters).matrix == cube.response).all()


def test_an_envi_header_as_the_table(tmp_path, rasters):
    path, centres = tmp_path / "bands.hdr", [0.5 + index / 100 for index in range(32)]
    listed = ",\n".join(f"{centre:.2f}" for centre in centres)
    text = f"ENVI\nbands = 32\nwavelength units = µm\nwavelength = {{\n{listed}}}\n"
    path.write_bytes((text + "bbl = {0," + "1," * 31 + "}\n").encode("cp1252"))
    raster = with_wavelengths(rasters[0], path)
    assert [band.wavelength for band in raster.bands] == list(range(500, 820, 10))
    assert raster.usable == list(range(1, 32))
    path.write_text("ENVI\nbands = 32\n")
    refusal(lambda: with_wavelengths(rasters[0], path), "ENVI header without wavelengths")


def test_wrong_and_ambiguous_tables_are_refused(cube, rasters):
    def response(rows):
        return lambda: table_response(saved(cube.folder, rows), *rasters)

    def wavelengths(rows):
        return lambda: with_wavelengths(rasters[0], saved(cube.folder, rows))

    typo = curves()
    typo[9][2] = "0.1O"
    refusal(response(cube.response[:3].tolist()), "3 rows and 32 columns", "4 x 32")
    refusal(response([row[:4] for row in curves()]), "4 columns of responses")
    refusal(response(curves(10)), "do not overlap", "400 to 1020 nm")
    refusal(response(typo), "'0.1O' on line 10")
    refusal(response([curves()[0], ["#REF!", 0, 0, 0, 0], *curves()[1:]]), "'#REF!' on line 2")
    refusal(response([["only", "words"]]), "holds no numbers")
    refusal(wavelengths([[400.5 + index] for index in range(31)]), "31 rows", "32 bands")
    refusal(
        wavelengths([[400 + 10 * index, 12] for index in range(32)]),
        "'400,12' on line 1",
        "one number or two",
    )
    refusal(wavelengths([[0.4], *([400.5 + index] for index in range(31))]), "out of range")
    refusal(
        lambda: table_response(cube.folder / "absent.csv", *rasters), "absent.csv", "cannot be read"
    )


def test_a_band_that_only_leaks_into_the_cubes_range_is_not_covered(rasters, tmp_path):
    rows = [[nm, int(450 < nm < 520), 1 if nm > 1500 else 0.01] for nm in range(400, 1700, 10)]
    blue, swir = table_response(saved(tmp_path, rows), rasters[0]).matrix
    assert blue.max() == 1 and not swir.any()


def test_a_librarys_deleted_channel_is_bridged(rasters, tmp_path):
    rows = [[nm, -1.23e34 if nm == 500 else nm / 1000] for nm in range(400, 1040, 20)]
    library = read_library(saved(tmp_path, [["wavelength", "soil"], *rows]), rasters[0], 1)
    np.testing.assert_allclose(library.spectra[:, 0], np.arange(400, 1040, 20) / 1000)
