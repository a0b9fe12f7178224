"""Speed as analysts meet it: awkward formats, a NumPy without BLAS, and QGIS's interfaces."""

from __future__ import annotations

import gzip
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from osgeo import gdal

from bandfusion.algorithms import workflows
from bandfusion.algorithms.core.blas import NUMPY_HAS_BLAS
from bandfusion.algorithms.declarations import all_tools
from bandfusion.algorithms.methods.cnbtd.settings import PAPER_CNBTD
from bandfusion.cli.parsing import flag_of
from scripts.checkout import ROOT, data_folder

from . import large
from .jobs import CUBE_TOOLS, SCORING_TOOLS, TOOLS, Job
from .timing import cpu_seconds, in_qgis, seconds

Rows = Iterator[list[object]]

_NO_BLAS = "BANDFUSION_NO_BLAS"
# The others get 4096.
_NO_BLAS_SIDES = {
    "dccnp": 1024,
    "sharpen": 2052,
    "regression": 768,
    "cnbtd": 768,
    "quality": 2048,
    "qnr": 2048,
}
_SMALL = 512


def readers(folder: Path) -> Rows:
    """`pansharpen` by the format of its PAN, and `degrade` by that of a cube."""
    yield ["Input", "CPU seconds", "Over the plain file's"]
    for side in (4096, 8192):
        pan, ms = large.pan_and_ms(folder, side)
        forms = {
            "tiled LZW": ("tif", ["COMPRESS=LZW", "TILED=YES"]),
            "one LZW strip": ("tif", ["COMPRESS=LZW", f"BLOCKYSIZE={side}"]),
            "PNG": ("png", ["ZLEVEL=1"]),
        }
        if side == 4096:
            forms["JPEG 2000"] = ("jp2", ["REVERSIBLE=YES", "QUALITY=100"])
        times = []
        for name, (suffix, options) in forms.items():
            packed = str(folder / f"packed.{suffix}")
            gdal.Translate(packed, str(pan), creationOptions=options)
            times.append(cpu_seconds(partial(workflows.pansharpen, packed, ms, folder / "out.tif")))
            yield [f"{side}, {name}", times[-1], times[-1] / times[0]]
        if side == 4096:
            once = cpu_seconds(gdal.Open(packed).ReadAsArray)
            yield ["Its extra time, over that of one decoding", once, (times[-1] - times[0]) / once]
    cube = data_folder() / "hsi/simulated/indian_pines/reference.tif"
    tiff, envi = large.mirrored(cube, folder / "cube.tif", 256, 1), folder / "cube.img"
    gdal.Translate(str(envi), str(tiff), format="ENVI", creationOptions=["INTERLEAVE=BIL"])
    degrade = partial(workflows.degrade, envi, folder / "out.tif", 4)
    plain = cpu_seconds(degrade, 2)
    yield ["256 x 256 x 200, BIL", plain, 1.0]
    envi.write_bytes(gzip.compress(envi.read_bytes(), 6))
    with envi.with_suffix(".hdr").open("a") as header:
        header.write("file compression = 1\n")
    zipped = cpu_seconds(degrade, 2)
    yield ["The same, gzipped", zipped, zipped / plain]


def no_blas(folder: Path) -> Rows:
    """BANDFUSION_NO_BLAS names the folder of a NumPy that was built as OSGeo4W's is:

    pip install --no-binary numpy --target FOLDER numpy \\
        -Csetup-args=-Dblas=none -Csetup-args=-Dlapack=none -Csetup-args=-Dallow-noblas=true
    """
    if _NO_BLAS not in os.environ:
        yield [f"Skipped, as {_NO_BLAS} is not set"]
        return
    times = []
    for first in ([], [os.environ[_NO_BLAS]]):
        paths = os.pathsep.join([*first, *sys.path])
        command = [sys.executable, "-m", "benchmarks.conditions", str(folder)]
        output = subprocess.check_output(command, env={**os.environ, "PYTHONPATH": paths})
        has_blas, found = json.loads(output.splitlines()[-1])
        if has_blas == bool(first):
            raise RuntimeError(f"only the NumPy in {_NO_BLAS} must lack BLAS")
        times.append(found)
    yield ["CPU seconds", "With BLAS", "Without", "Ratio"]
    for name, usual in times[0].items():
        yield [name, usual, times[1][name], times[1][name] / usual]


def _tool_times(folder: Path) -> dict[str, float]:
    jobs = (
        (name, Job.of(name, folder, _NO_BLAS_SIDES.get(name, 4096)))
        for name in (*TOOLS, *CUBE_TOOLS, *SCORING_TOOLS)
    )
    times = {name: cpu_seconds(job.run) for name, job in jobs}
    plain = partial(Job.of("cnbtd", folder, 128).run, settings=PAPER_CNBTD)
    return {**times, "cnbtd, as published": cpu_seconds(plain)}


def small(
    folder: Path,
    tools: Sequence[str] = (*TOOLS, "series", "benchmark", "train", *SCORING_TOOLS),
    side: int = _SMALL,
) -> Rows:
    """Processing's time is that of a first run, with its imports. The commands also start up."""
    plugins = folder / "profiles/default/python/plugins"
    plugins.mkdir(parents=True)
    (plugins / "bandfusion").symlink_to(ROOT)

    def qgis_process(*arguments: str) -> None:
        environment = {**os.environ, "QGIS_CUSTOM_CONFIG_PATH": str(folder)}
        subprocess.run(
            ["qgis_process", *arguments], env=environment, check=True, capture_output=True
        )

    qgis_process("plugins", "enable", "bandfusion")

    def command(*arguments: str) -> None:
        environment = {**os.environ, "PYTHONPATH": str(plugins)}
        python = [sys.executable, "-m", "bandfusion", *arguments]
        subprocess.run(python, env=environment, check=True, capture_output=True)

    yield [f"{side} x {side}, seconds", "Python", "Processing", "bandfusion", "qgis_process"]
    help_times = (
        seconds(partial(command, "dccnp", "--help"), 2),
        seconds(partial(qgis_process, "help", "bandfusion:dccnp"), 2),
    )
    yield ["Only its help", "", "", *help_times]
    flags = {one.name: flag_of(one) for tool in all_tools() for one in tool.parameters}
    for name in tools:
        job = Job.of(name, folder, side)
        lists = {k: v if isinstance(v, list) else [v] for k, v in job.parameters.items()}
        options = [str(word) for key, items in lists.items() for word in (flags[key], *items)]
        pairs = [f"{key}={item}" for key, items in lists.items() for item in items]
        times = []
        for timed in (
            *[partial(seconds, job.run)] * (2 if side <= _SMALL else 1),
            lambda job=job: in_qgis(job.tool, **job.parameters)[0],
            partial(seconds, partial(command, job.tool, *options)),
            partial(seconds, partial(qgis_process, "run", f"bandfusion:{job.tool}", "--", *pairs)),
        ):
            job.clear()
            times.append(timed())
        yield [name, *times[-4:]]


def cubes_small(folder: Path) -> Rows:
    return small(folder, CUBE_TOOLS, 144)


def large_inputs(folder: Path) -> Rows:
    tools = ("linear", "dccnp", "sharpen", "degrade", "compare", "series", "train", *SCORING_TOOLS)
    return small(folder, tools, 3600)


if __name__ == "__main__":
    print(json.dumps([NUMPY_HAS_BLAS, _tool_times(Path(sys.argv[1]))]))
