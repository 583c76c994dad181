"""DICOM, through pydicom. Only the pixels are taken, so nothing about the patient is stored."""

import io
from typing import Any

import numpy as np

from tfreel._errors import ImageError
from tfreel._images.pixels import Pixels, exactly
from tfreel._images.readers import Header, explaining, import_reader


def _pydicom() -> Any:
    return import_reader("pydicom", "dicom", "a DICOM file")


def _read(data: bytes, *, has_pixels: bool) -> Any:
    pydicom = _pydicom()
    scan = pydicom.dcmread(io.BytesIO(data), stop_before_pixels=not has_pixels, force=True)
    if not (scan.get("Rows") and scan.get("Columns")):
        raise ImageError("not a picture: this DICOM file holds no pixels")
    if "TransferSyntaxUID" not in scan.file_meta:  # the oldest files have no header to state it
        uid, is_implicit = pydicom.uid, scan.original_encoding[0]
        scan.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if is_implicit else uid.ExplicitVRLittleEndian
        )
    return scan


def _rescales(scan: Any) -> Any:
    """Returns a slope and an intercept, for all frames or for each. Newer files nest them."""
    groups = [
        *scan.get("SharedFunctionalGroupsSequence", ()),
        *scan.get("PerFrameFunctionalGroupsSequence", ()),
    ]
    holders = [own for group in groups for own in group.get("PixelValueTransformationSequence", ())]
    stated = (
        (own.get("RescaleSlope") or 1, own.get("RescaleIntercept") or 0)
        for own in holders or [scan]
    )
    return np.array(list(stated), float)


def _dtype(scan: Any) -> str:
    rescales, bits = _rescales(scan), scan.get("BitsAllocated", 16)
    if scan.get("PhotometricInterpretation") == "PALETTE COLOR":
        return f"uint{scan.RedPaletteColorLookupTableDescriptor[2]}"
    if "ModalityLUTSequence" in scan:
        return "uint16"
    if "PixelRepresentation" not in scan or (rescales % 1).any() or (rescales[:, 0] != 1).any():
        return "float32"
    is_signed = scan.PixelRepresentation or rescales[:, 1].any()
    highest = 2 ** (scan.get("BitsStored", bits) - scan.PixelRepresentation) + rescales[:, 1].max()
    if is_signed and highest > 2 ** (max(bits, 16) - 1):
        return "float32"
    return f"int{max(bits, 16)}" if is_signed else f"uint{max(bits, 8)}"


def header(data: bytes) -> Header:
    with explaining("DICOM"):
        scan = _read(data, has_pixels=False)
        is_palette = scan.get("PhotometricInterpretation") == "PALETTE COLOR"
        channels, frames = (
            3 if is_palette else scan.get("SamplesPerPixel", 1),
            scan.get("NumberOfFrames"),
        )
        return Header(scan.Rows, scan.Columns, channels, _dtype(scan), int(frames or 1))


def _stored_values(scan: Any, pages: int) -> Pixels:
    """Returns frames x height x width x channels."""
    pixels, syntax = _pydicom().pixels, scan.file_meta.TransferSyntaxUID
    if syntax.is_compressed and not (decoder := pixels.get_decoder(syntax)).is_available:
        needs = "; or ".join(
            own.partition(" - ")[2].removeprefix("requires ")
            for own in decoder.missing_dependencies
        )
        raise ImageError(f"no decoder: DICOM in {syntax.name} needs {needs}")
    values = pixels.pixel_array(scan, index=0 if pages == 1 else None)
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, scan)[..., :3]
    return values.reshape(pages, scan.Rows, scan.Columns, -1)


def load(data: bytes, pages: int) -> Pixels:
    with explaining("DICOM"):
        values = _stored_values(scan := _read(data, has_pixels=True), pages)
        if scan.PhotometricInterpretation == "MONOCHROME1":  # in which white is the lowest value
            highest = -1 if scan.get("PixelRepresentation") else 2 ** scan.get("BitsStored", 0) - 1
            values = highest - values.astype(np.int64 if values.dtype.kind in "iu" else float)
        if "ModalityLUTSequence" in scan:
            values = _pydicom().pixels.apply_modality_lut(values, scan)
        elif ((rescales := _rescales(scan)[:pages]) != (1, 0)).any():
            slopes, intercepts = rescales.T[..., None, None, None]
            values = values * slopes + intercepts
        values, dtype = np.concatenate(values, axis=2), _dtype(scan)
    own = None if dtype == "float32" else exactly(values, dtype)
    return values.astype(np.float32) if own is None else own
