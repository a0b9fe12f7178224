"""The statistics that measuring and the methods share, each written once. Arrays in and out."""
