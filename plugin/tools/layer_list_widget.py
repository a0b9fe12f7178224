"""Processing's own widget for a list of layers, made to keep a product's path.

When it is given a value, as by a batch row or the history, that widget drops every path that QGIS
cannot load as a layer. So each path gets a stand-in layer, where the widget will look for one.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

from processing.gui.wrappers import dialogTypes
from qgis.core import QgsProcessingContext, QgsRasterLayer
from qgis.gui import QgsAbstractProcessingParameterWidgetWrapper as Wrapper
from qgis.gui import QgsGui, QgsProcessingGui

from .sources import is_path


class _StandIn(QgsRasterLayer):
    """A layer that counts as valid but has no provider, so the product is never opened."""

    def __init__(self, path: str) -> None:
        super().__init__(path, path, "")
        self.setValid(True)


def _add_stand_ins(values: Iterable[object], context: QgsProcessingContext) -> None:
    for value in values:
        if isinstance(value, (list, tuple)):
            _add_stand_ins(value, context)
        elif isinstance(value, str) and is_path(value, context):
            context.temporaryLayerStore().addMapLayer(_StandIn(value))  # noqa: QGS202


class LayerListWidget:
    """Processing calls the class that a parameter's metadata names, and uses what it returns."""

    def __new__(cls, parameter: Any, dialog: Any, _row: int, _column: int) -> Any:
        registry, kind = QgsGui.processingGuiRegistry(), type(dialog).__name__
        if kind == "ModelerParametersDialog":
            model, step, context = dialog.model, dialog.childId, dialog.context
            if step in model.childAlgorithms():
                sources = model.childAlgorithm(step).parameterSources().get(parameter.name(), [])
                _add_stand_ins((source.staticValue() for source in sources), context)
            wrapper = registry.createModelerParameterWidget(model, step, parameter, context)
        else:
            mode = dialogTypes.get(kind, QgsProcessingGui.WidgetType.Standard)
            wrapper = registry.createParameterWidgetWrapper(parameter, mode)
            own = weakref.ref(wrapper)  # so that it goes with its dialog
            wrapper.setParameterValue = lambda value, context: _set_value(own(), value, context)
        wrapper.setDialog(dialog)
        return wrapper


def _set_value(wrapper: Any, value: object, context: QgsProcessingContext) -> None:
    """Sets the widget's value in a context of its own, so that no run can meet a stand-in."""
    scratch = QgsProcessingContext()
    scratch.copyThreadSafeSettings(context)
    _add_stand_ins([value], scratch)
    Wrapper.setParameterValue(wrapper, value, scratch)
