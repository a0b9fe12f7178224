"""The networks of the DCCNP paper, as published: four enlarged bands and a PAN go in.

- DCCNP: Huang, Feng, Wang and Sun (2020), "A New Architecture of Densely Connected Convolutional
  Networks for Pan-Sharpening", ISPRS Int. J. Geo-Inf. 9(4), 242. Its section 4.4 has the variants.
- PNN: Masi, Cozzolino, Verdoliva and Scarpa (2016), "Pansharpening by Convolutional Neural
  Networks", Remote Sensing 8(7), 594. It also sees two radiometric indices.
- MSDCNN: Yuan, Wei, Meng, Shen and Zhang (2018), "A Multiscale and Multidepth Convolutional Neural
  Network for Remote Sensing Imagery Pan-Sharpening", IEEE JSTARS 11(3).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .architecture import Architecture, Convolution, dense

TASK = "four bands as published"
BANDS = 4
INDICES = 2
SCALES = (3, 5, 7)  # the kernels' sides in a multiscale block
NEEDS = "a PAN and exactly a blue, a green, a red and a near-infrared band"

_COLOURS = ((440, 520), (520, 600), (620, 700), (750, 900))  # nm


def _dccnp(name: str, compressions: int = 3) -> Architecture:
    return dense(name, BANDS + 1, BANDS, first=24, units=5, bottleneck=48, halvings=compressions)


def _listed(name: str, layers: list[Convolution], wiring: str = "chain") -> Architecture:
    return Architecture(name, tuple((layer,) for layer in layers), wiring=wiring)


_PNN = [
    Convolution("first", BANDS + 1 + INDICES, 64, 9),
    Convolution("middle", 64, 32, 5),
    Convolution("last", 32, BANDS, 5),
]
_MSDCNN = [
    Convolution("first", BANDS + 1, 60, 7),
    *(Convolution(f"wide{side}", 60, 20, side) for side in SCALES),
    Convolution("narrowing", 60, 30, 3),
    *(Convolution(f"narrow{side}", 30, 10, side) for side in SCALES),
    Convolution("shallow0", BANDS + 1, 64, 9),
    Convolution("shallow1", 64, 32, 1),
    Convolution("shallow2", 32, BANDS, 5),
    Convolution("last", 30, BANDS, 5),
]
FORMS = {
    form.name: form
    for form in (
        _dccnp("ikonos_quickbird"),
        _listed("pnn", _PNN),
        _listed("msdcnn", _MSDCNN, "multiscale"),
        replace(_dccnp("dccnp_batch_norm"), wiring="batch norm"),
        _dccnp("dccnp_no_bottlenecks", compressions=1),
    )
}


def colour_order(wavelengths: Sequence[float | None]) -> list[int]:
    """Finds blue, green, red and near infrared, or nothing. Unknown bands are in that order."""
    if len(wavelengths) != BANDS:
        return []
    if not all(wavelengths):
        return list(range(BANDS))
    order = sorted(range(BANDS), key=lambda band: wavelengths[band] or 0)
    fits = all(low <= (wavelengths[b] or 0) <= high for b, (low, high) in zip(order, _COLOURS))
    return order if fits else []
