"""Pansharpening by detail injection."""
