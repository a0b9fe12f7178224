"""Each tool on a mirrored scene of any size, to be run through Python or through QGIS."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from bandfusion.algorithms import workflows

from . import large

TOOLS = ("linear", "fast", "dccnp", "sharpen", "degrade", "compare")
CUBE_TOOLS = ("regression", "cnbtd")
SCORING_TOOLS = ("quality", "qnr")


@dataclass(frozen=True)
class Job:
    """A tool, and its parameters under their names in Processing."""

    tool: str
    parameters: dict[str, object]

    @classmethod
    def of(cls, name: str, folder: Path, side: int) -> Job:
        """One of those tools, on `side` fine pixels. `sharpen` gets all 12 bands of Sentinel-2."""
        output = {"OUTPUT": folder / "out.tif"}
        folder = folder / str(side)
        folder.mkdir(exist_ok=True)
        if name == "sharpen":
            files = sorted(folder.glob("b?0.tif")) or large.sentinel2(folder, side)
            return cls(name, {"INPUT": files, **output})
        if name in CUBE_TOOLS:
            hsi, msi = large.cube_pair(folder, side)
            if name == "regression":
                return cls("sharpen", {"INPUT": [hsi], "GUIDE": [msi], **output})
            return cls(name, {"HSI": hsi, "MSI": msi, **output})
        pan, ms = folder / "pan.tif", folder / "ms.tif"
        if not ms.exists():
            large.pan_and_ms(folder, side)
        if name in ("series", "benchmark"):
            scenes = folder / "scenes"
            for date in ("2024-05-01", "2024-06-01", "2024-07-01"):
                (scenes / date).mkdir(parents=True, exist_ok=True)
                for path in (pan, ms):
                    shutil.copy(path, scenes / date)
            if name == "benchmark":
                return cls(name, {"FOLDER": scenes})
            return cls(name, {"INPUT": [scenes], "OUTPUT": folder / "dates"})
        if name == "train":
            model = folder / "model.npz"
            return cls(name, {"PAN": [pan], "MS": [ms], "STEPS": 20, "MODEL_FILE": model})
        if name in SCORING_TOOLS:
            fused = workflows.pansharpen(pan, ms, folder / "fused.tif")
            if name == "qnr":
                return cls(name, {"FUSED": fused, "MS": ms, "PAN": pan})
            other = workflows.pansharpen(pan, ms, folder / "other.tif", method="gsa")
            return cls(name, {"REFERENCE": other, "FUSED": fused, "RATIO": 4})
        return {
            "linear": cls("pansharpen", {"PAN": pan, "MS": ms, **output}),
            "degrade": cls(name, {"INPUT": pan, "RATIO": 4, **output}),
            "compare": cls(name, {"COARSE": ms, "FINE": pan}),
        }.get(name) or cls("dccnp", {"PAN": pan, "MS": ms, "MODEL": name, **output})

    def run(self, **further: object) -> None:
        keywords = {name.lower(): value for name, value in self.parameters.items()}
        if self.tool == "degrade":
            keywords["layer"] = keywords.pop("input")
        if self.tool == "benchmark":
            keywords["test_set"] = keywords.pop("folder")
        if self.tool == "train":
            keywords["pairs"] = [(*keywords.pop("pan"), *keywords.pop("ms"))]
        getattr(workflows, self.tool)(**keywords, **further)

    def clear(self) -> None:
        """Removes a series' files, which another run would keep."""
        if self.tool == "series":
            shutil.rmtree(str(self.parameters["OUTPUT"]), ignore_errors=True)
