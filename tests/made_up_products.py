"""A tiny product of each vendor. Every band has its own counts and its own factors.

Each function fills a folder, and returns the metadata file.
"""

import numpy as np
from osgeo import gdal
from support import grid, write

LANDSAT = "LC09_L1TP_001002_20220209_20220210_02_T1"
ENMAP = "ENMAP01-____L2A-DT0000000001_20220724T104526Z"
MAXAR = "18OCT01022604-{}2AS-0123_01_P001"
AIRBUS = "PHR1A_{}_202001021030405_ORT_1"


def stored(*levels, side=8):
    """A ramp of counts for each band, from its level up. The first pixel is 0, a gap."""
    counts = np.array(levels)[:, None, None] + np.arange(side * side).reshape(side, side)
    counts[:, 0, 0] = 0
    return counts.astype(np.uint16)


def tags(**items):
    return "".join(f"<{tag}>{text}</{tag}>" for tag, text in items.items())


def tag(name, text="", **attributes):
    listed = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{name}{listed}>{text}</{name}>"


def statements(**items):
    return "".join(f"  {key} = {value};\n" for key, value in items.items())


def group(name, text, opening="GROUP"):
    return f"{opening} = {name}\n{text}END_GROUP = {name}\n"


def saved(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def landsat(folder, level=1):
    """Level 2 goes on to repeat the files and factors of its Level 1, as real products do."""
    first = {"4": "B4", "8": "B8", "9": "B9", "10": "B10"}
    second = {"4": "SR_B4", "ST_B10": "ST_B10"}

    def files(bands):
        return statements(**{f"FILE_NAME_BAND_{k}": f'"{LANDSAT}_{v}.TIF"' for k, v in bands})

    def factors(quantity, key, gain, offset):
        names = (f"{quantity}_{word}_BAND_{key}" for word in ("MULT", "ADD"))
        return statements(**dict(zip(names, (gain, offset))))

    bands = (first, second)[level - 1].items()
    facts = statements(LANDSAT_PRODUCT_ID=LANDSAT, PROCESSING_LEVEL=("L1TP", "L2SP")[level - 1])
    text = group("PRODUCT_CONTENTS", facts + files(bands)) + statements(
        SPACECRAFT_ID='"LANDSAT_9"',
        DATE_ACQUIRED="2022-02-09",
        SCENE_CENTER_TIME='"02:03:04Z"',
        SUN_AZIMUTH=120.5,
        SUN_ELEVATION=40.25,
    )
    if level == 2:
        text += factors("REFLECTANCE", 4, 2.75e-5, -0.2) + factors(
            "TEMPERATURE", "ST_B10", 0.003, 149
        )
        text += group("LEVEL1_PROCESSING_RECORD", files(first.items()))
    for number in (4, 8, 9, 10):
        text += factors("RADIANCE", number, number / 1000, number / 10)
    for number in (4, 8, 9):
        text += factors("REFLECTANCE", number, number * 1e-5, -number / 100)
    mtl = saved(folder / f"{LANDSAT}_MTL.txt", group("LANDSAT_METADATA_FILE", text))
    for key, name in bands:
        metres, level = 15 if key == "8" else 30, 1000 * int(key.rpartition("B")[2])
        write(folder / f"{LANDSAT}_{name}.TIF", stored(level, side=240 // metres), grid(metres))
    return mtl


def sentinel2(folder, level="2A", *, offsets=True):
    """The band with the metadata's id N has counts from 2000 + 100 N, and the offset -1000 - N."""
    files = [("B04", 3, 10), ("B02", 1, 10), ("B11", 11, 20), ("B8A", 8, 20), ("B01", 0, 60)]
    files += [("B02", 1, 20)] * (level == "2A")
    granule = folder / "GRANULE/L_T33"
    (granule / "IMG_DATA").mkdir(parents=True)
    listed = ""
    for band, number, metres in files:
        name = f"GRANULE/L_T33/IMG_DATA/T33_{band}" + f"_{metres}m" * (level == "2A")
        write(folder / f"{name}.jp2", stored(2000 + 100 * number, side=480 // metres), grid(metres))
        listed += tags(IMAGE_FILE=name)
    facts = tags(PRODUCT_START_TIME="2023-08-21T10:00:31Z", SPACECRAFT_NAME="Sentinel-2B")
    facts += tags(Granule=listed, AOT_QUANTIFICATION_VALUE=1000)
    facts += tag("BOA_" * (level == "2A") + "QUANTIFICATION_VALUE", 8000, unit="none")
    for number in range(13) if offsets else ():
        kind = "BOA" if level == "2A" else "RADIO"
        facts += tag(f"{kind}_ADD_OFFSET", -1000 - number, band_id=number)
    for number, centre in ((1, 492.3), (3, 665.0), (11, 1610.4)):
        facts += tag("Spectral_Information", tags(Wavelength=tags(CENTRAL=centre)), bandId=number)
    angles = tags(Mean_Viewing_Incidence_Angle=tags(ZENITH_ANGLE=5, AZIMUTH_ANGLE=100))
    angles += tags(Mean_Sun_Angle=tags(ZENITH_ANGLE=30, AZIMUTH_ANGLE=150))
    saved(granule / "MTD_TL.xml", tag("n1:Tile", angles))
    return saved(folder / f"MTD_MSIL{level}.xml", tag("n1:Product", tag("n1:Info", facts)))


def rpb():
    """Its numbers count up from 1, in the order of Maxar's files."""
    axes = ("line", "samp", "lat", "long", "height")
    tags = ["errBias", "errRand", *(axis + end for end in ("Offset", "Scale") for axis in axes)]
    items = {tag: number for number, tag in enumerate(tags, 1)}
    for number, tag in enumerate(("lineNum", "lineDen", "sampNum", "sampDen")):
        terms = (f"\n\t+{13 + 20 * number + term}.0E+00" for term in range(20))
        items[f"{tag}Coef"] = f"({','.join(terms)})"
    return group("IMAGE", statements(**items), "BEGIN_GROUP") + "END;\n"


def maxar(folder):
    """The MS is in two tiles, one above the other, and the PAN in one file without a TIL."""
    facts = statements(satId='"WV02"', firstLineTime="2018-10-01T02:26:04Z")
    facts += statements(meanSunAz=155.5, meanSunEl=52.5, radiometricEnhancement="Off")
    for kind, letters in (("PAN", "P"), ("MUL", "BGRN")):
        imd = folder / f"order_P001_{kind}" / f"{MAXAR.format(kind[0])}.IMD"
        bands = (
            group(
                f"BAND_{x}",
                statements(absCalFactor=n / 100, effectiveBandwidth=0.05),
                "BEGIN_GROUP",
            )
            for n, x in enumerate(letters, 1)
        )
        saved(imd, "".join(bands) + group("IMAGE_1", facts, "BEGIN_GROUP"))
        saved(imd.with_suffix(".RPB"), rpb())
        if kind == "PAN":
            write(imd.with_suffix(".TIF"), stored(500, side=32), grid(0.5))
    tiles = ""
    for number, row in ((2, 5), (1, 0)):
        values = stored(100, 200, 300, 400)[:, row : row + 5]
        name = imd.name.replace("AS-", f"AS_R{number}C1-").replace(".IMD", ".TIF")
        write(imd.with_name(name), values, grid(2, down=2 * row))
        place = statements(filename=f'"{name}"', ULColOffset=0, ULRowOffset=row)
        tiles += group(f"TILE_{number}", place, "BEGIN_GROUP")
    return saved(imd.with_suffix(".TIL"), tiles)


def airbus(folder, processing="BASIC", more=""):
    """The MS is red, green, blue and NIR, in two tiles that overlap. Only its DIM places it."""
    facts = tags(MISSION="PHR", MISSION_INDEX="1A", RADIOMETRIC_PROCESSING=processing)
    facts += tags(IMAGING_DATE="2020-01-02", IMAGING_TIME="10:30:40.5Z") + more
    facts += tags(PROJECTED_CRS_CODE="urn:ogc:def:crs:EPSG::32631")
    for place, azimuth, elevation in (("TopCenter", 1, 2), ("Center", 160.5, 20.5)):
        sun = tags(SUN_AZIMUTH=azimuth, SUN_ELEVATION=elevation)
        facts += tags(Located_Geometric_Values=tags(LOCATION_TYPE=place, Solar_Incidences=sun))
    for number, band in enumerate(("B0", "B1", "B2", "B3", "P"), 1):
        facts += tags(Band_Radiance=tags(BAND_ID=band, GAIN=2 * number, BIAS=number))
        facts += tags(Band_Reflectance=tags(BAND_ID=band, GAIN=10000, BIAS=number / 100))
    facts += tag("NTILES_SIZE", nrows=8, ncols=5) + tag("NTILES_OVERLAP", nrows=0, ncols=2)
    ms = stored(300, 200, 100, 400)
    for kind, metres, bands, tiles in (
        ("P", 0.5, ["P"] * 3, [stored(500, side=32)]),
        ("MS", 2, ["B2", "B1", "B0", "B3"], [ms[..., :5], ms[..., 3:]]),
    ):
        own, files = folder / f"IMG_PHR1A_{kind}_001", ""
        own.mkdir(parents=True)
        for number, values in enumerate(tiles, 1):
            name = write(own / f"IMG_{AIRBUS.format(kind)}_R1C{number}.TIF", values).name
            files += tag("Data_File", tag("DATA_FILE_PATH", href=name), tile_R=1, tile_C=number)
        order = (tag(f"{x}_CHANNEL", b) for x, b in zip(("RED", "GREEN", "BLUE", "ALPHA"), bands))
        corner = tags(ULXMAP=600000, ULYMAP=4000000, XDIM=metres, YDIM=metres)
        text = tags(Data_Files=files, Band_Display_Order="".join(order), Geoposition_Insert=corner)
        dim = saved(own / f"DIM_{AIRBUS.format(kind)}.XML", tags(Dimap_Document=facts + text))
    return dim


def enmap(folder):
    """Its gaps are -32768, and the cube is not under the name that the metadata lists."""
    bands = ""
    for number, centre in enumerate((470, 550, 650, 2200), 1):
        factors = tags(GainOfBand=number * 1e-4, OffsetOfBand=number / 100)
        spectral = tags(wavelengthCenterOfBand=centre, FWHMOfBand=5 + number)
        bands += tag("bandID", factors + spectral, number=number)
    facts = tags(backgroundValue=-32768, bandCharacterisation=bands)
    facts += tags(sunAzimuthAngle=tags(upper_left=1, center=170.5))
    facts += tags(sunElevationAngle=tags(upper_left=2, center=60.5))
    names = tags(vnir=tags(name="other.TIF"), merge=tags(name=f"{ENMAP}-SPECTRAL_IMAGE.TIF"))
    facts = tags(temporalCoverage=tags(startTime="2022-07-24T10:45:26Z"), specific=facts)
    path = saved(folder / f"{ENMAP}-METADATA.XML", tags(x=facts + tags(product=tags(image=names))))
    counts = stored(100, 200, 300, 400).astype(np.int16)
    counts[:, 0, 0] = -32768
    write(folder / f"{ENMAP}-SPECTRAL_IMAGE_COG.TIF", counts, grid(30))
    return path


def prisma(folder):
    """Each cube runs from long waves to short, with an unused slot. SWIR lacks the last pixel."""
    attributes = {
        "Product_StartTime": "2024-04-02T10:28:37",
        "Epsg_Code": 32632.0,
        "Sun_zenith_angle": 49.5,
        "Sun_azimuth_angle": 160.5,
        "Product_ULcorner_easting": 500015.0,
        "Product_ULcorner_northing": 4999985.0,
        "Product_LRcorner_easting": 500225.0,
        "Product_LRcorner_northing": 4999775.0,
        "List_Cw_Vnir": [0.0, 950, 450],
        "List_Fwhm_Vnir": [0.0, 12, 10],
        "List_Cw_Swir": [2200.0, 940, 0],
        "List_Fwhm_Swir": [8.0, 11, 0],
    }
    for cube, low, high in (("Pan", 0, 0.5), ("Vnir", 0.125, 1), ("Swir", -0.25, 1.5)):
        attributes.update({f"L2Scale{cube}Min": low, f"L2Scale{cube}Max": high})
    vnir, swir = stored(0, 30000, 10000), stored(40000, 20000, 0)
    vnir[0] = swir[2] = swir[:, -1, -1] = 0
    arrays = {
        "HDFEOS/SWATHS/PRS_L2D_PCO/Data Fields/Cube": stored(50000, side=48)[0],
        "HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/VNIR_Cube": vnir.transpose(1, 0, 2),
        "HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/SWIR_Cube": swir.transpose(1, 0, 2),
    }
    folder.mkdir(exist_ok=True)
    path = folder / "PRS_L2D_STD_20240402102837_20240402102842_0001.he5"
    write_hdf5(path, attributes, arrays)
    return path


def write_hdf5(path, attributes, arrays, on_array=False):
    """As netCDF-4, which is HDF5, and which GDAL can write."""
    dataset = gdal.GetDriverByName("netCDF").CreateMultiDimensional(str(path))
    groups = {(): dataset.GetRootGroup()}
    for name, values in arrays.items():
        *folders, own = name.split("/")
        for depth in range(1, len(folders) + 1):
            key = tuple(folders[:depth])
            groups[key] = groups.get(key) or groups[key[:-1]].CreateGroup(key[-1])
        axes = [
            groups[key].CreateDimension(f"{own}{axis}", None, None, size)
            for axis, size in enumerate(values.shape)
        ]
        kind = gdal.ExtendedDataType.Create(gdal.GDT_UInt16)
        array = groups[key].CreateMDArray(own, axes, kind)
        array.WriteArray(np.ascontiguousarray(values))
    for key, value in attributes.items():
        text = isinstance(value, str)
        kind = gdal.ExtendedDataType.CreateString() if text else None
        kind = kind or gdal.ExtendedDataType.Create(gdal.GDT_Float32)
        shape = [len(value)] if isinstance(value, list) else []
        (array if on_array else groups[()]).CreateAttribute(key, shape, kind).Write(value)
