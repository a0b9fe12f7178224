"""Measurements for docs/benchmarks.md, run as `python -m benchmarks.NAME` from the checkout."""

from scripts import checkout

__all__ = ["checkout"]
