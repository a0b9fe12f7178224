"""The fusion dialogs. They hold no numerics."""
