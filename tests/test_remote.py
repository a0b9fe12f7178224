"""Scenes on a server of our own, which is slow, busy, breaks off, or wants a signature."""

import base64
import json
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from support import ergas, read, reduce, refusal, wkt, write

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.progress import Progress
from bandfusion.algorithms.files import calls, catalogue, remote
from bandfusion.algorithms.pipeline.previewing import Previews
from bandfusion.algorithms.pipeline.request import Request
from bandfusion.algorithms.workflows import Area, FusionError, FusionOptions
from scripts import farm
from scripts.catalogue_server import Catalogue

DAY, (X, Y) = date(2024, 5, 1), farm.CORNER
FEW = FusionOptions(bands="B4, B8, B11, SCL")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("catalogue")


@pytest.fixture(scope="module")
def server(root):
    with Catalogue(root) as started, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        patch.setattr(remote, "WAITS", [0.01] * len(remote.WAITS))
        yield started


def served(root, path):
    return path.relative_to(root).as_posix()


@pytest.fixture(scope="module")
def small(root):
    """An item of 96 pixels in 10 m and 20 m bands, each in several blocks."""
    scene = farm.observed(farm.made_up_ground(96), clouds=[(0.2, 0.2, 0.1)])
    return farm.write_scene(root / "small", DAY, *scene, blocks={10: 128, 20: 128, 60: 128})


def sharpened(source, folder, options=FEW):
    return read(workflows.sharpen(source, folder / "out.tif", method="regression", options=options))


@pytest.fixture(scope="module")
def expected(small, tmp_path_factory):
    return sharpened(small, tmp_path_factory.mktemp("local"))


def test_an_item_and_any_of_its_band_files_give_what_the_local_item_does(
    server, root, small, expected, tmp_path
):
    for path in (small, small.with_name("B04.tif")):
        url = f"{server.fresh(signature='sig=SECRET')}/{served(root, path)}?sig=SECRET"
        assert np.array_equal(sharpened(url, tmp_path), expected)
        assert b"SECRET" not in (tmp_path / "out.tif").read_bytes()


@pytest.mark.parametrize("seed", range(1, 5))
def test_faults_are_retried_and_never_become_pixels(
    server, root, small, expected, tmp_path, seed, monkeypatch
):
    monkeypatch.setattr(remote, "WAITS", [0.01] * 12)
    address = server.fresh(faults=[429, 500, 503, "cut"], rate=0.2, seed=seed)
    assert np.array_equal(sharpened(f"{address}/{served(root, small)}", tmp_path), expected)
    assert server.traffic["faults"] > 3


@pytest.mark.parametrize("where", ["B11", "SCL", "json"])
@pytest.mark.parametrize("fault", [429, 503, "cut"])
def test_a_lasting_fault_ends_in_an_error(server, root, small, tmp_path, fault, where):
    url = f"{server.fresh(faults=[fault], where=where)}/{served(root, small)}"
    refusal(lambda: sharpened(url, tmp_path, FusionOptions()), where)
    assert not list(tmp_path.iterdir())
    assert sum(where in path for path, _ in server.traffic["requests"]) < 60


def test_a_silent_server_is_given_up(server, root, small, tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "WAITS", [])
    monkeypatch.setattr(catalogue, "STALL_SECONDS", 0.2)
    monkeypatch.setitem(calls._OPTIONS, "GDAL_HTTP_TIMEOUT", "1")
    for where in ("json", "B11"):
        url = f"{server.fresh(faults=['stall'], where=where)}/{served(root, small)}"
        refusal(lambda url=url: sharpened(url, tmp_path), where)


@pytest.mark.parametrize("after", [1, 12, 20])
def test_a_signature_that_expires_midway(server, root, small, tmp_path, after):
    url = f"{server.fresh(signature='sig=SECRET', expires=after)}/{served(root, small)}?sig=SECRET"
    assert "SECRET" not in str(refusal(lambda: sharpened(url, tmp_path), "403", "expired"))


def rewritten(item, name, change):
    content = json.loads(item.read_text())
    for asset in content["assets"].values():
        asset["href"] = change(asset["href"].removeprefix("./"))
    item.with_name(name).write_text(json.dumps(content))
    return item.with_name(name)


def test_a_remote_item_reads_no_local_file(server, root, small, tmp_path):
    vrt = gdal.Translate("", str(small.with_name("B04.tif")), format="VRT")
    small.with_name("disguised.tif").write_text(vrt.GetMetadata("xml:VRT")[0])
    for change in (
        lambda name: (small.parent / name).as_posix(),
        lambda name: (small.parent / name).as_uri(),
        lambda name: f"/vsisubfile/0,{(small.parent / name).as_posix()}",
        lambda _: "disguised.tif",
    ):
        url = f"{server.fresh()}/{served(root, rewritten(small, 'odd.txt.json', change))}"
        with pytest.raises(FusionError):
            sharpened(url, tmp_path)


def test_a_login_and_a_signature_go_to_their_own_host_alone(
    server, root, small, expected, tmp_path
):
    login = "Basic " + base64.b64encode(b"me:SECRET").decode()
    with Catalogue(root) as storage:
        folder = f"{storage.fresh()}/{served(root, small.parent)}"
        item = rewritten(small, "apart.json", lambda name: f"{folder}/{name}")
        address = server.fresh(login=login, signature="sig=SECRET").replace("//", "//me:SECRET@")
        assert np.array_equal(
            sharpened(f"{address}/{served(root, item)}?sig=SECRET", tmp_path), expected
        )
        requests = storage.traffic["requests"]
    assert requests and not any(sent or "SECRET" in path for path, sent in requests)


def test_gdals_proxy_carries_the_item_and_its_images(
    server, root, small, expected, tmp_path, monkeypatch
):
    monkeypatch.delenv("no_proxy")
    monkeypatch.delenv("NO_PROXY", raising=False)
    with Catalogue(root) as behind:
        url = f"{behind.fresh()}/{served(root, small)}"
        server.fresh()
        gdal.SetConfigOption("GDAL_HTTP_PROXY", server.host)
        try:
            assert np.array_equal(sharpened(url, tmp_path), expected)
        finally:
            gdal.SetConfigOption("GDAL_HTTP_PROXY", None)
        assert not behind.traffic["requests"]


@pytest.fixture(scope="module")
def large(root, data):
    """Real ground in blocks of the size that catalogues use; a corner of a whole tile."""
    ground = farm.real_ground(data / "sentinel2/train/virginia_shore_farms", 2100)
    return farm.write_scene(root / "large", DAY, *farm.observed(ground))


def test_a_square_kilometre_costs_little(server, root, large, tmp_path):
    options = FusionOptions(extent=Area((X + 13e3, Y - 14e3, X + 14e3, Y - 13e3), wkt(farm.EPSG)))
    assert sharpened(f"{server.fresh()}/{served(root, large)}", tmp_path, options).shape == (
        12,
        100,
        100,
    )
    assert server.traffic["bytes"] < 20e6 and len(server.traffic["requests"]) <= 80


def test_a_dialog_reads_only_headers_until_it_is_asked(server, root, large):
    previews = Previews()
    checked = previews.check(
        Request("any", f"{server.fresh()}/{served(root, large)}", (), "regression"),
        None,
        Progress(),
    )
    assert checked.is_remote and checked.summary.shape == (2100, 2100)
    assert server.traffic["bytes"] < 5e5
    preview = previews.preview(checked, (X + 5e3, Y - 5e3), 64, Progress())
    assert preview.after.valid.all() and server.traffic["bytes"] < 20e6


def test_an_area_scores_as_it_does_within_the_whole_scene(server, root, data, tmp_path):
    truth = farm.real_ground(data / "sentinel2/train/virginia_shore_farms", 1200)[10]
    files = [
        write(root / name, values, (X, size, 0, Y, 0, -size), options=["TILED=YES"])
        for name, values, size in (
            ("ms.tif", reduce(truth), 40),
            ("pan.tif", truth.mean(axis=0), 10),
        )
    ]
    options = FusionOptions(extent=(X + 3e3, Y - 4e3, X + 4e3, Y - 3e3))
    address = server.fresh()
    whole, alone = (
        ergas(
            truth[:, 300:400, 300:400],
            read(workflows.sharpen(given, tmp_path / "o.tif", method="linear", options=options)),
        )
        for given in (files, [f"{address}/{Path(file).name}" for file in files])
    )
    assert server.traffic["bytes"] < 0.5 * sum(file.stat().st_size for file in files)
    assert alone < 1.02 * whole
