"""The command `bandfusion`: every tool from a shell, without QGIS."""
