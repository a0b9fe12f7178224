"""The parameters of `benchmark`."""

from __future__ import annotations

from ..core.errors import FusionError
from ..core.parameters import File, FileOutput, Folder, Text, tr
from .base import Arguments, Declaration, report, table


def _one_set(arguments: Arguments) -> Arguments:
    folder, file = arguments.pop("folder"), arguments.pop("file")
    if bool(folder) == bool(file):
        raise FusionError("The test set is a `folder` or a `file`; give one of the two.", "folder")
    return {"test_set": folder or file, **arguments}


BENCHMARK = Declaration(
    "benchmark",
    tr("Benchmark methods on a test set"),
    tr(
        "Runs any methods over a test set, and scores other people's results beside them. Scenes "
        "with a reference get PSNR, ERGAS, SAM and the like, and those without get QNR."
    ),
    [
        Folder(
            tr("Folder of scenes"),
            tr("A subfolder or a file for each, with ms, pan and reference, or hsi and msi."),
            keyword="folder",
        ),
        File(
            tr("Or one file"),
            tr("Such as PanCollection's, with the arrays gt, ms and pan."),
            keyword="file",
            filter=tr("HDF5, MATLAB or NumPy (*.h5 *.hdf5 *.mat *.npz)"),
        ),
        Text(
            tr("Methods"),
            tr("Names, with commas between. By default auto, and cubic for plain enlargement."),
            keyword="methods",
        ),
        Folder(
            tr("Other people's results"),
            tr("A subfolder for each method with a file for each scene, or one file of them all."),
            keyword="results",
        ),
        table("table", tr("Scores"), tr("Each index's mean and deviation, for each method.")),
        FileOutput(
            tr("LaTeX table"),
            tr("The same, to paste."),
            keyword="latex",
            filter=tr("LaTeX (*.tex)"),
        ),
        report(tr("The scores, with crops and error maps.")),
    ],
    results=lambda found: {"BEST": found.best},
    texts=[("BEST", tr("Best method"))],
    regroup=_one_set,
    group="quality",
)
