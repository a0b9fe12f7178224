"""A time series: dates are found, surveyed, sharpened, and aligned on one grid."""
