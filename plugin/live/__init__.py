"""The live layer in QGIS: its raster provider, its menu, and its repair."""
