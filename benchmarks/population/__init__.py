"""Sharpening judged by its worst cases, over many seeded scenes that each have a truth."""
