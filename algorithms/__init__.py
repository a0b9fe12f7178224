"""Everything that runs without QGIS. `workflows` is the public interface."""
