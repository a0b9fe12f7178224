"""A tool's declaration, and the parameters that several tools share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.parameters import FileOutput, Parameter, RasterLayer, RasterLayers, tr
from ..core.settings import FusionOptions

Arguments = dict[str, Any]

_EXTRA = "_EXTRA"

NODATA = FusionOptions.parameter("nodata")
SENSOR = FusionOptions.parameter("sensor")


@dataclass(frozen=True)
class Declaration:
    """All that an interface needs to offer a workflow, and to call it.

    Attributes:
        name: The tool's name, which is also that of its function in `workflows`.
        title: A few words for a menu.
        summary: What the tool does, for its help.
        parameters: Its inputs, settings and output files, in the order that a form shows them.
        results: Names the parts of what the function returns: numbers, texts and saved paths.
        numbers: The names of the numbers among those.
        texts: The names and labels of the texts among them.
        regroup: Turns a value for each parameter into the function's arguments, where they differ.
        group: `fusion` or `quality`.
    """

    name: str
    title: str
    summary: str
    parameters: Sequence[Parameter]
    results: Callable[[Any], Mapping[str, object]] = lambda path: {"OUTPUT": path}
    numbers: Sequence[str] = ()
    texts: Sequence[tuple[str, str]] = ()
    regroup: Callable[[Arguments], Arguments] = dict
    group: str = "fusion"

    def arguments(self, values: Mapping[str, Any]) -> Arguments:
        """Turns values, by their parameters' names, into the function's keyword arguments.

        A parameter that is left out has its default, and a layer is listed with its further bands.

        >>> from bandfusion.algorithms.declarations import COMPARE
        >>> values = {"COARSE": "b2.tif", "COARSE_EXTRA": ["b3.tif"], "FINE": "b8.tif"}
        >>> COMPARE.arguments(values)
        {'coarse': ['b2.tif', 'b3.tif'], 'fine': ['b8.tif'], 'methods': None, 'nodata': None,
         'table': None, 'report': None}
        """
        names = {one.name for one in self.parameters}
        arguments = {}
        for one in self.parameters:
            if one.keyword:
                value = values.get(one.name, one.default)
                one.check(value)
                further = one.name + _EXTRA
                arguments[one.keyword] = (
                    [value, *values.get(further, ())] if further in names else value
                )
        return self.regroup(arguments)


def layer(keyword: str, label: str, text: str, name: str = "") -> RasterLayer:
    """Declares a raster that must be given."""
    return RasterLayer(label, text, name, keyword=keyword, required=True)


def further_bands(name: str, *, advanced: bool = True) -> RasterLayers:
    """Declares more layers for the parameter `name`. In Python, a list takes their place."""
    text = tr(
        "More layers, appended as bands in the order given: for products with one file for each "
        "band. They may differ in resolution."
    )
    return RasterLayers(tr("Further bands"), text, name + _EXTRA, advanced)


def table(keyword: str, label: str, text: str) -> FileOutput:
    """Declares an optional CSV file to write."""
    return FileOutput(label, text, keyword=keyword, filter=tr("CSV files (*.csv)"))


def report(text: str, *, suggested: bool = True) -> FileOutput:
    """Declares an optional HTML file to write."""
    # Processing shows a file in its results viewer only if the filter has exactly this wording.
    pages = "HTML files (*.html)"
    return FileOutput(tr("Report"), text, keyword="report", filter=pages, suggested=suggested)
