"""Getting the network ready for one scene."""

from __future__ import annotations

from ...core.progress import Progress
from ..base import Fitted, Scene
from ..estimator import HYPERSHARPENING, for_few_bands
from ..network.checkpoint import bundled
from ..network.inference import is_quicker_on_gpu
from ..network.network import Network
from .bands import RATIO, Layout
from .channels import TASK, Sentinel2Channels

_RATIO_TOLERANCE = 0.25  # reprojection changes pixel sizes a little
_OWN_REACH = 1  # coarse pixels, beyond the estimate's; further ones move values by under 1e-4
_STRIP = 144  # fine rows


def fit_sentinel2(scene: Scene, progress: Progress) -> Fitted:
    """Puts the bundled network on the linear estimate, which stays alone at other pixel sizes."""
    linear = for_few_bands(scene, None, progress)
    layout = Layout.of(scene.guide_positions.tolist(), scene.positions.tolist())
    if layout is None or abs(scene.pair.geometry.ratio - RATIO) > _RATIO_TOLERANCE:
        progress.log(
            "The Sentinel-2 network is for 20 m bands under the four 10 m ones, so these are "
            f"sharpened by {HYPERSHARPENING.name}."
        )
        return linear
    checkpoint = bundled("sentinel2", TASK)
    on_gpu = is_quicker_on_gpu(checkpoint, scene.pair.overlap.area, progress)
    channels = Sentinel2Channels.of(scene.sample.inliers, scene.sensor, layout)
    return Network(checkpoint, linear, channels, _OWN_REACH, _STRIP, on_gpu)
