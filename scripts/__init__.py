"""Development commands, run as `python -m scripts.NAME` from the checkout."""

from . import checkout

__all__ = ["checkout"]
