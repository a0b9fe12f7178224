"""The look of a result that Processing loads."""

import pytest
from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsRasterLayer,
)


@pytest.mark.usefixtures("plugin")
@pytest.mark.parametrize("separator", ["/", "//", "/./"])
def test_a_result_is_styled_however_its_path_is_spelled(pair, separator):
    """On Windows, QGIS gives forward slashes where Python writes backward ones."""
    import processing

    ms = pair.other_ms(pair.ms_values, Description=["blue", "green", "red", "nir"])
    path = f"{pair.folder}{separator}out.tif"
    output = QgsProcessingOutputLayerDefinition(path, QgsProject.instance())
    context, feedback = QgsProcessingContext(), QgsProcessingFeedback()
    values = {"PAN": str(pair.pan), "MS": str(ms), "OUTPUT": output}
    processing.run(
        "bandfusion:pansharpen", values, context=context, feedback=feedback, is_child_algorithm=True
    )
    layer = QgsRasterLayer(path)
    styler = context.layerToLoadOnCompletionDetails(path).postProcessor()
    styler.postProcessLayer(layer, context, feedback)
    assert layer.renderer().usesBands() == [3, 2, 1]
