"""No query string, password or key reaches anything that a run says or writes."""

import os
import subprocess
import sys
import traceback
import uuid
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from osgeo import gdal
from support import Log, PanScene, grid, read, refusal, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.redaction import display_name, layer_name, redacted
from bandfusion.algorithms.live.saving import save
from bandfusion.algorithms.pipeline.fitting import fit
from bandfusion.algorithms.pipeline.planning import plan
from bandfusion.algorithms.pipeline.request import Request
from bandfusion.algorithms.workflows import FusionError, FusionOptions, Layer, Progress

# Azure leaves the slashes of a signature as they are, so its end looks like a file's name.
QUERY = "sv=SECRET.1&sig=SECRET/SECRET%3D&se=SECRET"
FORMS = {
    "vsicurl": lambda address: f"/vsicurl/http://{address}?{QUERY}",
    "url": lambda address: f"http://{address}?{QUERY}",
    "options": lambda address: "/vsicurl?list_dir=no&url=" + quote(f"http://{address}?{QUERY}", ""),
    "login": lambda address: f"/vsicurl/http://SECRET:SECRET@{address}",
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A scene behind a server. That is another process, since QGIS holds the GIL as it opens."""
    scene = PanScene(tmp_path_factory.mktemp("store"))
    command = [sys.executable, Path(__file__).with_name("signed_server.py"), QUERY]
    with (
        subprocess.Popen(command, cwd=scene.folder, stdout=subprocess.PIPE) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("no_proxy", "localhost")
        # Without dots: GDAL looks for sidecars by cutting a URL at each one, even in its host.
        scene.host = f"localhost:{int(server.stdout.readline())}"
        yield scene
        server.kill()


@pytest.fixture(params=FORMS)
def signed(request, store):
    """Gives a file's URL, in a folder of its own so that GDAL remembers nothing of it."""
    if request.param == "url" and gdal.GetDriverByName("DODS"):
        pytest.skip("this GDAL takes a bare URL for an OPeNDAP server")
    return lambda name: FORMS[request.param](f"{store.host}/{uuid.uuid4().hex}/{name}")


def assert_clean(folder, *lines):
    assert "SECRET" not in "\n".join(lines)
    for path in folder.iterdir():
        assert b"SECRET" not in path.read_bytes(), path.name


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("/vsicurl/https://h/ms.tif?SECRET", "/vsicurl/https://h/ms.tif"),
        ("https://me:SE@C/RET@h:80/ms.tif", "https://h:80/ms.tif"),
        (r"\vsicurl\http:\me:SECRET@h\ms.tif", r"\vsicurl\http:\h\ms.tif"),
        ("ftp://SECRET@h/ms.tif", "ftp://h/ms.tif"),
        ("https://h/ms.tif?as=a; name=b&sig=SECRET", "https://h/ms.tif"),
        ("/vsicurl?url=https://h/ms.tif&header.Auth=Bearer SECRET", "/vsicurl/https://h/ms.tif"),
        ("/vsicurl?url=https%3A%2F%2Fme%3ASECRET%40h%2Fms.tif%3Fa", "/vsicurl/https://h/ms.tif"),
        ('NETCDF:"/vsicurl/https://h/a.nc?sig=SECRET":b', 'NETCDF:"/vsicurl/https://h/a.nc":b'),
        ("/vsizip/{/vsicurl/http://h/a.zip?SECRET}/b", "/vsizip/{/vsicurl/http://h/a.zip}/b"),
        ("PG:host=h password=SECRET table=t", "PG:host=h table=t"),
        (r"PG:host=h password = 'SE \' CRET' table=t", "PG:host=h table=t"),
        ("PG:postgresql://me:SECRET@h/d", "PG:postgresql://h/d"),
        ("georaster:me/SECRET@d,t", "d,t"),
        ("PLMosaic:api_key=SECRET", "PLMosaic:"),
        ("WMS:https://h/wms?layers=a&key=SECRET", "WMS:https://h/wms"),
        ("<GDAL_WMS><UserPwd>me:SECRET</UserPwd></GDAL_WMS>", "<GDAL_WMS></GDAL_WMS>"),
        ("/vsis3/b/ms.tif|credential:AWS_SECRET_ACCESS_KEY=SE/CRET", "/vsis3/b/ms.tif"),
        ("ms.tif|option:USERPWD=me:SECRET", "ms.tif"),
    ],
)
def test_a_source_loses_its_secrets_alone_and_in_a_sentence(given, shown):
    for sentence in ("{0}", "'{0}' fails ({0}: no such file), as does `{0}'; see {0}."):
        assert redacted(sentence.format(given)) == sentence.format(shown)


@pytest.mark.parametrize(
    "text",
    [r"\\?\C:\me@work\ms.tif", "C:/me@work/why?.tif", "http://h:80/a@2x.tif", "Is it? monkey=1."],
)
def test_other_text_is_left_alone(text):
    assert redacted(text) == text


def test_a_layer_keeps_its_name_unless_that_can_come_from_a_secret():
    url = FORMS["vsicurl"]("h/ms.tif")
    assert display_name(url) == layer_name(url.rpartition("/")[2], url) == "ms.tif"
    assert layer_name("Town", "ms.tif|option:OVERVIEW_LEVEL=0") == "Town"


@pytest.mark.parametrize("name", ["out.tif", "out.img"])
def test_a_result_and_its_log(store, signed, tmp_path, capfd, name):
    """Bands take their names from their files, and the DEM is both a parameter and a warning."""
    for number, band in enumerate(store.ms_values):
        write(store.folder / f"band{number}.tif", band, grid(4))
    log, options = Log(), FusionOptions(dem=signed("pan.tif"))
    bands = [signed(f"band{number}.tif") for number in range(4)]
    common = {"options": options, "progress": log.progress}
    for output in (
        workflows.pansharpen(signed("pan.tif"), bands, tmp_path / name, **common),
        workflows.sharpen(bands, tmp_path / f"2{name}", guide=signed("pan.tif"), **common),
    ):
        assert read(output).shape == store.truth.shape
        assert gdal.Open(str(output)).GetRasterBand(1).GetDescription() == "band0"
    assert log.warned("DEM layer 'pan.tif'")
    assert_clean(tmp_path, *log, *capfd.readouterr())


def test_reports_and_tables(store, signed, tmp_path):
    log = Log()
    fused = workflows.pansharpen(store.pan, store.ms, store.out).name
    files = {"report": tmp_path / "q.html", "table": tmp_path / "q.csv", "progress": log.progress}
    workflows.quality(signed(fused), signed(fused), 4, **files)
    workflows.qnr(signed(fused), signed("ms.tif"), signed("pan.tif"), report=tmp_path / "qnr.html")
    assert "ms.tif" in (tmp_path / "qnr.html").read_text(encoding="utf-8")
    assert_clean(tmp_path, *log)


@pytest.mark.conda
def test_a_trained_model_and_its_report(store, tmp_path):
    log, model = Log(), tmp_path / "model.npz"
    pair = [FORMS["vsicurl"](f"{store.host}/{name}") for name in ("pan.tif", "ms.tif")]
    files = {"report": tmp_path / "r.html", "progress": log.progress}
    workflows.train([pair], model, model="fast", steps=1, hold_out=False, **files)
    assert_clean(tmp_path, *log, *map(str, np.load(model).values()))


@pytest.mark.parametrize("exceptions", [False, True])
@pytest.mark.parametrize("fault", ["absent", "no raster", "no directory", "no pixels"])
def test_what_gdal_says_of_a_bad_file(store, signed, tmp_path, fault, exceptions):
    path = store.folder / "bad.tif"
    path.unlink(missing_ok=True)
    write(path, store.ms_values, grid(4), options=["COMPRESS=DEFLATE"])
    os.truncate(path, {"no raster": 1, "no directory": 20}.get(fault, path.stat().st_size // 2))
    if fault == "absent":
        path.unlink()
    before = gdal.GetUseExceptions()
    (gdal.UseExceptions if exceptions else gdal.DontUseExceptions)()
    try:
        error = refusal(
            lambda: workflows.pansharpen(store.pan, signed("bad.tif"), tmp_path / "out.tif"),
            "MS layer 'bad.tif'",
        )
    finally:
        (gdal.UseExceptions if before else gdal.DontUseExceptions)()
    assert_clean(tmp_path, *traceback.format_exception(type(error), error, None))


def test_a_url_where_another_kind_of_file_belongs(store, signed, tmp_path):
    layers, url = (store.pan, store.ms), signed("ms.tif")
    for call in (
        lambda: workflows.pansharpen(*layers, url),
        lambda: workflows.dccnp(*layers, store.out, model_file=url),
        lambda: workflows.pansharpen(*layers, store.out, options=FusionOptions(mask=url)),
        lambda: workflows.sharpen(store.ms, store.out, guide=store.pan, wavelength_file=url),
    ):
        with pytest.raises(FusionError) as caught:
            call()
        assert_clean(tmp_path, str(caught.value))


def test_open_options_are_not_recorded(store, tmp_path):
    log, ms = Log(), Layer(str(store.ms), open_options=("USERPWD=SECRET",))
    options = FusionOptions(dem=Layer(str(store.pan), open_options=ms.open_options))
    workflows.pansharpen(store.pan, ms, tmp_path / "o.tif", options=options, progress=log.progress)
    assert_clean(tmp_path, *log)


@pytest.mark.usefixtures("plugin")
def test_a_layer_that_qgis_named_after_its_url(store, tmp_path):
    import processing
    from qgis.core import QgsProcessingFeedback, QgsProviderUtils, QgsRasterLayer

    feedback = QgsProcessingFeedback()
    urls = [FORMS["vsicurl"](f"{store.host}/{name}") for name in ("pan.tif", "ms.tif")]
    pan, ms = (
        QgsRasterLayer(url, QgsProviderUtils.suggestLayerNameFromFilePath(url)) for url in urls
    )
    assert "SECRET" in ms.name()
    values = {"PAN": pan, "MS": ms, "DEM": pan, "OUTPUT": str(tmp_path / "out.tif")}
    results = processing.run("bandfusion:pansharpen", values, feedback=feedback)
    assert "'pan.tif'" in results["WARNINGS"]
    assert_clean(tmp_path, results["WARNINGS"], feedback.textLog())


def test_a_saved_result_holds_no_secret(signed, tmp_path):
    quiet, ms = Progress().muted(), Layer(signed("ms.tif"), open_options=("API_KEY=SECRET",))
    result = fit(plan(Request("any", [ms, signed("pan.tif")], method_name="brovey"), quiet), quiet)
    text = save(result, tmp_path / "a.bandfusion", quiet).read_text()
    assert "ms.tif" in text and "SECRET" not in text
