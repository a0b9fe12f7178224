"""The series tool, whose results load as one group that the temporal controller plays."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsDateTimeRange,
    QgsInterval,
    QgsProject,
    QgsRasterLayer,
    QgsTemporalNavigationObject,
    QgsUnitTypes,
)
from qgis.PyQt.QtCore import QDateTime, Qt
from qgis.utils import iface

from ...algorithms.core.progress import Progress
from ...algorithms.report.display import NATURAL
from ..replacing import layers_of
from ..styling import Natural, apply_look
from .base import Tool

if TYPE_CHECKING:
    from ...algorithms.series.record import DateResult

_GROUP_PROPERTY = "bandfusion/series"


class SeriesTool(Tool):
    _natural: Natural | None = None

    def run_workflow(self, context: Any, progress: Progress) -> dict[str, Any]:
        from ...algorithms.pipeline.previewing import natural_look

        results = super().run_workflow(context, progress)
        made = [date for date in self.outcome.dates if date.output]
        # One stretch for all, so that a change between dates is a change on the ground.
        clearest = min(made, key=lambda date: date.date != self.outcome.reference)
        composites, ranges = natural_look(str(clearest.output))
        # A series is for seeing the ground change, so it starts in natural colour.
        self._natural = {NATURAL: composites[NATURAL]}, ranges
        return results

    def postProcessAlgorithm(self, context: Any, _feedback: Any) -> dict[str, object]:
        # Processing cannot load a folder, so the tool does it for the project that it ran in.
        if self._natural and context.project() is not None:
            load_series(self.outcome.output, self.outcome.dates, self._natural, context.project())
        return {}


def load_series(
    folder: Path, dates: Sequence[DateResult], natural: Natural, project: QgsProject
) -> None:
    """Adds or renews the folder's group. Each date shows until the next one."""
    root, key = project.layerTreeRoot(), str(folder.resolve())
    earlier = (one for one in root.findGroups() if one.customProperty(_GROUP_PROPERTY) == key)
    group = next(earlier, None)
    if group is None:
        group = root.insertGroup(0, folder.name)
        group.setCustomProperty(_GROUP_PROPERTY, key)
    made = [(date.date, date.time, date.output) for date in dates if date.output]
    times = [time for _, time, _ in made]
    # QGIS 3.22 takes ranges that touch to overlap.
    ends = [end - timedelta(seconds=1) for end in (*times[1:], times[-1] + timedelta(days=1))]
    for place, ((name, time, path), end) in enumerate(zip(made, ends)):
        layer = next((one for one in layers_of(path) if group.findLayer(one)), None)
        if layer is None:
            layer = QgsRasterLayer(str(path), name)
            apply_look(layer, None, natural)
            project.addMapLayer(layer, False)  # noqa: QGS201
            group.insertLayer(min(place, len(group.children())), layer).setExpanded(False)
        temporal = layer.temporalProperties()
        temporal.setMode(Qgis.RasterTemporalMode.FixedTemporalRange)
        temporal.setFixedTemporalRange(_between(time, end))
        temporal.setIsActive(True)
    if iface is not None and project is QgsProject.instance():
        _set_up_controller(iface.mapCanvas().temporalController(), times, ends)


def _between(start: datetime, end: datetime) -> QgsDateTimeRange:
    begins, ends = (
        QDateTime.fromString(f"{one.isoformat()}Z", Qt.DateFormat.ISODate) for one in (start, end)
    )
    return QgsDateTimeRange(begins, ends, True, False)


def _set_up_controller(
    controller: Any, times: Sequence[datetime], ends: Sequence[datetime]
) -> None:
    """Makes each of its frames a date, unless the user is animating something else."""
    modes = QgsTemporalNavigationObject.NavigationMode
    if controller is not None and controller.navigationMode() == modes.NavigationOff:
        controller.setTemporalExtents(_between(times[0], ends[-1]))
        controller.setAvailableTemporalRanges([*map(_between, times, ends)])
        controller.setFrameDuration(QgsInterval(1, QgsUnitTypes.TemporalUnit.TemporalIrregularStep))
