"""A product opens from any GDAL path as it does from disk, and its URL's secrets stay secret."""

import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import made_up_products as made_up
import numpy as np
import pytest
from osgeo import gdal
from support import Log, refusal
from test_products import edit, names, opened, pixels
from test_secrets import FORMS, QUERY, assert_clean

from bandfusion.algorithms import workflows
from bandfusion.algorithms.files.products import is_product, paths

VENDORS = ("landsat", "sentinel2", "maxar", "airbus", "enmap", "prisma")
ARCHIVES = {"zip": "zip", "tar": "tar", "tar.gz": "gztar"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("products")


@pytest.fixture(scope="module")
def products(root):
    """The metadata file of each vendor's product, from `root`. Each is in a ZIP file too."""
    made = {vendor: getattr(made_up, vendor)(root / vendor) for vendor in VENDORS}
    for vendor in VENDORS:
        for kind in ARCHIVES.values() if vendor == "sentinel2" else ["zip"]:
            shutil.make_archive(str(root / vendor), kind, root / vendor)
    return {vendor: path.relative_to(root).as_posix() for vendor, path in made.items()}


@pytest.fixture(scope="module")
def url(root, products):
    command = [sys.executable, Path(__file__).with_name("signed_server.py"), QUERY]
    with (
        subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("no_proxy", "localhost")
        host = f"localhost:{int(server.stdout.readline())}"
        yield lambda form, path: FORMS[form](f"{host}/{uuid.uuid4().hex}/{path}")
        server.kill()


@pytest.fixture(scope="module")
def memory(root, products):
    folder = f"/vsimem/{uuid.uuid4().hex}"
    gdal.Mkdir(folder, 0o755)
    for path in sorted(root.rglob("*")):
        target = f"{folder}/{path.relative_to(root).as_posix()}"
        if path.is_dir():
            gdal.Mkdir(target, 0o755)
        else:
            gdal.FileFromMemBuffer(target, path.read_bytes())
    yield folder
    gdal.RmdirRecursive(folder)


def assert_same(source, on_disk, parameter="input"):
    ours, theirs = opened(source, parameter), opened(on_disk, parameter)
    assert [raster.bands for raster in ours] == [raster.bands for raster in theirs]
    for one, other in zip(ours, theirs):
        np.testing.assert_array_equal(pixels(one), pixels(other))
        assert one.georeference == other.georeference
        assert one.acquisition["sun_elevation"] == other.acquisition["sun_elevation"]
        assert "SECRET" not in f"{one.name} {one.label} {one.acquisition}"


@pytest.mark.parametrize("vendor", VENDORS)
def test_in_memory_and_in_an_archive(root, products, memory, vendor):
    inner = products[vendor].partition("/")[2]
    for source in (
        f"{memory}/{vendor}",
        f"{memory}/{products[vendor]}",
        f"{memory}/{vendor}.zip",
        f"/vsizip/{root.as_posix()}/{vendor}.zip/{inner}",
        f"/vsizip/{{{memory}/{vendor}.zip}}",
    ):
        assert is_product(source)
        assert_same(source, root / vendor)


@pytest.mark.parametrize("vendor", VENDORS)
def test_on_a_server_that_lists_its_folders(root, products, url, vendor):
    assert_same(url("login", products[vendor]), root / vendor)


@pytest.mark.parametrize("vendor", ["landsat", "sentinel2", "maxar", "airbus", "prisma"])
def test_each_file_is_asked_for_with_the_metadatas_signature(root, products, url, vendor):
    assert_same(url("vsicurl", products[vendor]), root / vendor, "ms")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_url_and_archive(root, products, url, form):
    for path in (products["sentinel2"], *(f"sentinel2.{suffix}" for suffix in ARCHIVES)):
        assert_same(url(form, path), root / "sentinel2")


def test_a_folder_and_a_band_file_on_a_server(root, url):
    band = f"landsat/{made_up.LANDSAT}_B4.TIF"
    for path in ("landsat/", band):
        assert_same(url("login", path), root / path)


def test_an_archive_in_an_archive(root, products, tmp_path):
    outer = shutil.make_archive(str(tmp_path / "order"), "tar", root, "enmap.zip")
    source = f"/vsitar/{Path(outer).as_posix()}/enmap.zip"
    assert_same(source, root / "enmap")
    assert Path(outer).as_posix() in opened(source)[0].files


@pytest.mark.parametrize("form", ["vsicurl", "options"])
def test_a_result_its_log_and_a_refusal_hold_no_secret(root, url, tmp_path, capfd, form):
    log, archive = Log(), url(form, "sentinel2.zip")
    output = workflows.degrade(archive, tmp_path / "out.img", 2, progress=log.progress)
    assert names(*opened(output)) == "B1 B2 B4 B8A B11"
    til = made_up.maxar(root / form)
    source, tile = url(form, til.relative_to(root).as_posix()), next(til.parent.glob("*R2C1*"))
    tile.write_bytes(tile.read_bytes()[:-100])
    cut = refusal(lambda: pixels(*opened(source, "ms")), "corrupt")
    tile.unlink()
    source = url(form, til.relative_to(root).as_posix())
    missing = refusal(lambda: opened(source, "ms"), f"lacks the file '{tile.name}'")
    assert_clean(tmp_path, *log, str(cut), str(missing), *capfd.readouterr())


@pytest.mark.parametrize("form", ["vsicurl", "options"])
def test_a_name_in_the_metadata_cannot_change_the_rest_of_the_url(root, url, form):
    mtl = made_up.landsat(root / f"odd_{form}")
    odd = "%2e%2e%2fa b&url=c#d.TIF"
    mtl.with_name(f"{made_up.LANDSAT}_B8.TIF").rename(mtl.with_name(odd))
    edit(mtl, f"{made_up.LANDSAT}_B8.TIF", odd)
    (pan,) = opened(url(form, mtl.relative_to(root).as_posix()), "pan")
    assert pan.shape == (16, 16) and odd in map(paths.name, pan.files)


def test_metadata_that_is_not_there_is_no_product(url, memory):
    for source in (url("vsicurl", "LC08_MTL.txt"), f"{memory}/LC08_MTL.txt"):
        assert not is_product(source)
        refusal(lambda source=source: opened(source), "'LC08_MTL.txt' cannot be opened")
