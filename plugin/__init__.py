"""The QGIS side: the only package that imports qgis."""
