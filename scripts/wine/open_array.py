# Appended to osgeo.gdal_array by the install script beside this file.


def OpenNumPyArray(array, bands_first):
    """A dataset on the array's own memory, through GDAL's MEM driver."""
    import numpy as np
    from osgeo import gdal, gdal_array

    bands = array[None] if array.ndim == 2 else array if bands_first else np.moveaxis(array, 2, 0)
    code = gdal_array.NumericTypeCodeToGDALTypeCode(array.dtype.type)
    dataset = gdal.GetDriverByName("MEM").Create("", bands.shape[2], bands.shape[1], 0, code)
    layout = [f"LINEOFFSET={bands.strides[1]}", f"PIXELOFFSET={bands.strides[2]}"]
    for band in bands:
        dataset.AddBand(code, [f"DATAPOINTER={band.ctypes.data:#x}", *layout])
    dataset.kept_alive = array
    return dataset
