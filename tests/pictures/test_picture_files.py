"""TIFF, DICOM and the other formats of measurements, as their own libraries write them."""

import struct
import sys

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageFilter
from pydicom.data import get_testdata_file

import tfreel


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in/a").mkdir(parents=True)
    return tmp_path / "in/a"


def values(dtype, channels, seed=0, size=(40, 56)):
    high = 200 if np.dtype(dtype).itemsize == 1 else 3000
    drawn = np.random.default_rng(seed).uniform(1, high, (*size, channels))
    return (drawn - 100 * (np.dtype(dtype).kind != "u")).astype(dtype)


def packed(source="in", name="out", **options):
    report = tfreel.pack(source, name, shuffle=False, **options)
    return tfreel.open(name, split="all"), report


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32", ">f4", "float64"])
@pytest.mark.parametrize("channels", [2, 4, 13])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"tile": (16, 16), "compression": "zstd"},
        {"planarconfig": "separate", "compression": "lzw"},
    ],
)
def test_a_tiff_keeps_its_type_and_bands(folder, dtype, channels, layout):
    own = values(dtype, channels)
    stored = np.moveaxis(own, 2, 0) if "planarconfig" in layout else own
    tifffile.imwrite(
        folder / "0.tif", stored, photometric="minisblack", **{"planarconfig": "contig"} | layout
    )
    for data in (packed()[0], tfreel.open("in")):
        assert data[0]["image"].dtype == np.dtype(dtype).name
        assert np.array_equal(data[0]["image"], own)
    tiles, _ = packed(name="tiles", tile=32)
    assert np.array_equal(tiles[3]["image"], own[8:, 24:])


def test_the_pages_of_a_stack_are_channels_or_the_first_is_taken(folder):
    tifffile.imwrite(
        folder / "0.tif", np.moveaxis(stack := values("uint16", 5), 2, 0), photometric="minisblack"
    )
    assert np.array_equal(packed()[0][0]["image"], stack)
    assert np.array_equal(packed(name="first", pages="first")[0][0]["image"], stack[..., :1])


def test_a_stray_stack_is_skipped_and_a_stray_deep_file_is_converted(folder):
    for number in range(12):
        Image.fromarray(values("uint8", 3, number)).save(folder / f"{number}.png")
    Image.fromarray(np.full((8, 8), 0x8000, np.uint16)).save(folder / "deep.png")
    tifffile.imwrite(folder / "stack.tif", np.zeros((3, 8, 8), np.uint8), photometric="minisblack")
    data, report = packed()
    assert (data.schema["image"].dtype, data[12]["image"][0, 0].tolist()) == ("uint8", [128] * 3)
    assert report.conversions["deep pixels scaled to 8 bits"] == 1
    assert "--pages" in report.skipped[0].reason


def test_sixteen_bits_keep_their_file_unless_eight_are_asked_for(folder):
    Image.fromarray(own := values("uint16", 1)[..., 0]).save(folder / "0.png")
    assert np.array_equal(packed()[0][0]["image"][..., 0], own)
    assert (folder / "0.png").read_bytes() in (
        folder / "../../out/train-00000.tfrecord"
    ).read_bytes()
    assert np.array_equal(packed(name="bytes", depth=8)[0][0]["image"][..., 0], own >> 8)


@pytest.mark.parametrize(("module", "extra"), [("tifffile", "tiff"), ("pydicom", "dicom")])
def test_a_missing_extra_is_named(folder, monkeypatch, module, extra):
    if extra == "tiff":
        tifffile.imwrite(folder / "0.tif", values("float32", 1)[..., 0])
    else:
        pydicom.dcmread(get_testdata_file("CT_small.dcm", download=False)).save_as(folder / "0.dcm")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(tfreel.Error, match=f"`{extra}` extra") as caught:
        packed()
    assert "damaged" not in str(caught.value)


@pytest.mark.parametrize(
    "name",
    [
        "CT_small",
        "MR_small",
        "MR_small_bigendian",
        "MR_small_RLE",
        "MR_small_jp2klossless",
        "SC_rgb_rle",
        "examples_palette",
        "rtdose",
    ],
)
def test_dicom_gives_pydicom_s_values_and_nothing_of_the_patient(folder, name):
    path = get_testdata_file(f"{name}.dcm", download=False)
    with open(path, "rb") as file:
        (folder / "IM0001").write_bytes(file.read())
    scan = pydicom.dcmread(path)
    expected = pydicom.pixels.apply_modality_lut(scan.pixel_array, scan)
    expected = pydicom.pixels.apply_color_lut(expected, scan) if "palette" in name else expected
    expected = np.moveaxis(expected, 0, 2) if name == "rtdose" else np.atleast_3d(expected)
    assert np.array_equal(packed()[0][0]["image"], expected)
    stored = b"".join(
        file.read_bytes() for file in (folder / "../../out").glob("*.*") if file.is_file()
    )
    assert scan.SOPInstanceUID.encode() not in stored


def test_dicom_in_which_white_is_lowest_is_inverted(folder):
    scan = pydicom.dcmread(get_testdata_file("MR_small.dcm", download=False))
    own = values("uint16", 1)[..., 0]
    scan.set_pixel_data(own, "MONOCHROME1", 12)
    scan.save_as(folder / "0.dcm")
    assert np.array_equal(packed()[0][0]["image"][..., 0], 4095 - own)


def listed(folder, header, *names):
    Image.fromarray(values("uint8", 3)).save(folder / "0.png")
    (folder / "list.csv").write_text(f"{header}\n0.png,{','.join(names)}\n")
    return folder / "list.csv"


def test_disparity_flow_and_arrays_lie_beside_a_photo(folder):
    disparity, flow, heights = (values("float32", n, n) for n in (1, 2, 3))
    disparity[0, 0] = np.inf
    (folder / "0.pfm").write_bytes(b"Pf\n56 40\n-1.0\n" + disparity[::-1].tobytes())
    (folder / "0.flo").write_bytes(b"PIEH" + struct.pack("<2i", 56, 40) + flow.tobytes())
    np.save(folder / "0.npy", heights[..., 0])
    data, _ = packed(listed(folder, "image,a,b,c", "0.pfm", "0.flo", "0.npy"))
    np.testing.assert_equal(
        [data[0][key] for key in "abc"], [disparity[..., 0], flow, heights[..., 0]]
    )
    assert (data.schema["b"].vector, data.classes) == ("xy", None)


def test_a_list_s_embeddings_are_neither_pictures_nor_classes(folder):
    np.save(folder / "0.npy", np.zeros(16))
    data, _ = packed(listed(folder, "image,features", "0.npy"))
    assert (data[0]["features"], data.classes) == ("0.npy", None)


def test_columns_name_dense_fields_and_several_masks(folder):
    for name in "abc":
        Image.fromarray(values("uint8", 1)[..., 0] % 5).save(folder / f"{name}.png")
    source = listed(folder, "image,a,b,c", "a.png", "b.png", "c.png")
    data, _ = packed(source, columns="image:image,a:mask,b:mask,c:dense")
    assert [type(data.schema[key]) for key in ("mask", "b", "c")] == [
        tfreel.Mask,
        tfreel.Mask,
        tfreel.Dense,
    ]


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_function_reads_any_other_format(folder, is_zipped):
    import shutil

    own = values("int16", 5)
    own.tofile(folder / "0.raw.bil")
    source = shutil.make_archive("in", "zip", "in") if is_zipped else "in"

    def read(path):
        assert path.endswith(".raw.bil")
        return np.fromfile(path, np.int16).reshape(own.shape)

    for data in (packed(source, read=read)[0], tfreel.open(source, read=read)):
        assert np.array_equal(next(iter(tfreel.Loader(data, 1)))["image"][0], own)
    assert np.array_equal(
        tfreel.open(source, read=lambda path: read(path) + 1)[0]["image"], own + 1
    )


def with_masks(folder, masks, suffix="png", **options):
    (folder / "../../masks").mkdir()
    for number, mask in enumerate(masks):
        Image.fromarray(values("uint8", 3, number)).save(folder / f"{number}.png")
        mask.save(folder / f"../../masks/{number}.{suffix}")
    return packed("in/a", masks="masks", **options)


def disc(white=255):
    y, x = np.mgrid[:40, :56]
    return Image.fromarray(
        ((np.hypot(y - 20, x - 25) < 12) * white).astype(np.min_scalar_type(white))
    )


@pytest.mark.parametrize(
    ("mask", "suffix"),
    [
        (disc(), "png"),
        (disc(65535), "png"),
        (disc().convert("1"), "png"),
        (disc().convert("RGB"), "bmp"),
        (disc().convert("P"), "gif"),
        (disc(), "jpg"),
        (disc().convert("RGB"), "jpg"),
        (disc().filter(ImageFilter.GaussianBlur(1)), "png"),
    ],
)
def test_black_and_white_masks_are_zero_and_one(folder, mask, suffix):
    data, report = with_masks(folder, [mask, Image.new(mask.mode, mask.size)], suffix)
    assert (data[0]["mask"] != np.array(disc(1))).mean() < 0.005
    assert not data[1]["mask"].any()
    assert "0 and 1" in " ".join(report.notes)


def test_one_mask_with_a_class_makes_255_the_value_to_ignore_in_all(folder):
    data, _ = with_masks(folder, [disc()] * 70 + [disc(3)])
    assert sorted({int(sample["mask"].max()) for sample in data}) == [3, 255]


def test_an_append_reads_masks_as_the_first_pack_did(folder):
    with_masks(folder, [disc(3)])
    Image.fromarray(values("uint8", 3, 9)).save(folder / "1.png")
    disc().save("masks/1.png")
    (folder / "0.png").unlink()
    assert packed("in/a", masks="masks", append=True)[0][1]["mask"].max() == 255


def test_classes_in_a_jpeg_are_refused(folder):
    with pytest.raises(tfreel.UsageError, match="--mask-values keep"):
        with_masks(folder, [disc(90)], "jpg")


def test_inspect_counts_the_pixels_of_each_class(folder):
    with_masks(folder, [disc(2)] * 2)
    report, area = tfreel.inspect("out"), 2 * int(np.array(disc(1)).sum())
    assert report.splits["train"]["masks"]["pixels"] == {"0": 2 * 40 * 56 - area, "2": area}
    assert f"{area:,} (" in str(report)


def test_resizing_at_packing_keeps_a_pair_s_scale_and_moves_a_depth(folder):
    small = values("uint8", 3, size=(32, 48))
    row = {
        "image": small,
        "sharp": small.repeat(4, 0).repeat(4, 1),
        "depth": values("float32", 1, size=(32, 48))[..., 0],
    }
    sample = packed([row], size=16, fit="crop")[0][0]
    assert [sample[key].shape[:2] for key in row] == [(16, 16), (64, 64), (16, 16)]
    assert np.array_equal(sample["depth"], row["depth"][1::2, 9:41:2])


@pytest.mark.parametrize("to", ["list", "webdataset", "parquet"])
def test_an_export_keeps_every_picture(to):
    row = {
        "image": values("int16", 7),
        "image_large": values("uint16", 1, size=(80, 112)),
        "mask": values("uint16", 1)[..., 0],
        "flow": values("float32", 2),
        "depth": values("uint16", 1, 1)[..., 0],
    }
    data, _ = packed([row])
    assert not tfreel.unpack("out", "export", to=to).skipped
    again, _ = packed("export", "again")
    for key, value in row.items():
        assert (again[0][key].dtype, again[0][key].shape) == (value.dtype, value.shape)
        assert np.array_equal(again[0][key], value)
    assert again.schema["flow"] == data.schema["flow"]


def test_a_sheet_shows_the_chosen_bands_and_a_depth_beside_its_photo():
    bands = np.full((40, 56, 6), 500, np.uint16)
    bands[:, 28:, 4] = 3000
    depth = np.tile(np.linspace(1, 9, 56, dtype="f4"), (40, 1))
    data, _ = packed([{"image": bands, "depth": depth}])
    sheet = np.array(tfreel.show(data, bands="5").image)
    row = sheet[sheet.shape[0] // 2 + 10].astype(int)
    assert (row == 0).all(axis=1).sum() > 80 < (row == 255).all(axis=1).sum()
    assert (np.ptp(row, axis=1) > 60).sum() > 150
    with pytest.raises(tfreel.UsageError, match="no band 7"):
        tfreel.show(data, bands=(7, 1, 1))
