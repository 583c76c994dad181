import gzip
import pickle
import shutil
import struct
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image
from support import class_folders, encoded, picture, save

import tfreel

IMAGES = np.stack([picture(seed, 32, 32) for seed in range(2)])
PLANES = IMAGES.transpose(0, 3, 1, 2).reshape(2, -1)


def in_order(packed, key, split="train"):
    return [packed.records[n][key] for n in sorted(packed.records) if packed.splits[n] == split]


def python2_batch():
    """The opcodes of the original archives, where text and data are both byte strings."""
    data = PLANES.tobytes()
    return (
        b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b"
        b"\x87R(K\x01K\x02M\x00\x0c\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN"
        b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T" + struct.pack("<I", len(data)) + data
    ) + b"tbU\x06labels](K\x01K\x00eu."


@pytest.mark.parametrize("form", ["python 2", 2, 4, 5, "binary"])
def test_cifar_10(pack, tmp_path, form):
    root = tmp_path / "in" / "cifar-10"
    if form == "binary":
        save(root / "data_batch_1.bin", np.c_[np.uint8([1, 0]), PLANES].tobytes())
        save(root / "batches.meta.txt", "ship\ncat\n\n")
    else:
        batch = {"data": PLANES, "labels": [np.int64(1), 0]}
        save(
            root / "data_batch_1",
            python2_batch() if form == "python 2" else pickle.dumps(batch, form),
        )
        save(root / "batches.meta", pickle.dumps({b"label_names": [b"ship", b"cat"]}))
    for source in (root, shutil.make_archive(tmp_path / "all", "gztar", root.parent)):
        packed = pack(source)
        assert (packed.classes, in_order(packed, "label")) == (["ship", "cat"], [1, 0])
        assert np.array_equal(in_order(packed, "image"), IMAGES)


@pytest.mark.parametrize("is_binary", [False, True])
def test_cifar_100(pack, tmp_path, is_binary):
    names = {"fine_label_names": ["a", "b", "c"], "coarse_label_names": ["x", "y"]}
    if is_binary:
        save(tmp_path / "test.bin", np.c_[np.uint8([[1, 2], [0, 1]]), PLANES].tobytes())
        for key, values in names.items():
            save(tmp_path / f"{key}.txt", "\n".join(values))
    else:
        batch = {"data": PLANES, "fine_labels": [2, 1], "coarse_labels": [1, 0]}
        save(tmp_path / "test", pickle.dumps(batch))
        save(tmp_path / "meta", pickle.dumps(names))
    packed = pack(tmp_path)
    assert in_order(packed, "class_name", "test") == ["c", "b"]
    assert in_order(packed, "coarse_name", "test") == ["y", "x"]


def test_a_pickle_may_name_only_arrays(pack, tmp_path):
    save(tmp_path / "data_batch_1", pickle.dumps({"data": PLANES, "labels": Fraction(1)}))
    with pytest.raises(tfreel.DataError, match=r"data_batch_1.*fractions\.Fraction"):
        pack(tmp_path)


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.mark.parametrize(("joint", "store"), [("-", gzip.compress), (".", bytes)])
def test_idx(pack, tmp_path, joint, store):
    path = save(tmp_path / f"t10k-images{joint}idx3-ubyte", store(idx(IMAGES[..., 0])))
    labels = save(tmp_path / f"t10k-labels{joint}idx1-ubyte", store(idx(np.uint8([7, 2]))))
    save(tmp_path / "preview.png", picture())
    for packed in (pack(tmp_path), pack(path)):
        assert in_order(packed, "label", "test") == [7, 2]
        assert np.array_equal(in_order(packed, "image", "test"), IMAGES[..., :1])
    save(labels, idx(np.uint8([7])))
    with pytest.raises(tfreel.DataError, match="2 images, but 1 labels"):
        pack(tmp_path)
    with pytest.raises(tfreel.DataError, match="cut short"):
        pack(save(path, path.read_bytes()[:-20]))


def test_npz_and_arrays_in_memory(pack, tmp_path):
    arrays = {
        "x_train": IMAGES, "y_train": [[0, 1], [1, 0]], "age_train": [30, 40],
        "x_test": IMAGES[:1], "y_test": [1], "class_names": ["a", "b", "c"],
    }  # fmt: skip
    np.savez(tmp_path / "a.npz", **arrays)
    for packed in (pack(tmp_path / "a.npz"), pack(arrays)):
        assert in_order(packed, "label") == [1, 0]
        assert in_order(packed, "age") == [30, 40]
        assert np.array_equal(in_order(packed, "image", "test"), IMAGES[:1])
        assert "class_names" in packed.notes


def test_npy_files_with_channels_first(pack, tmp_path):
    np.save(tmp_path / "images.npy", IMAGES.transpose(0, 3, 1, 2))
    np.save(tmp_path / "labels.npy", np.array([b"dog", b"cat"]))
    packed = pack(tmp_path)
    assert in_order(packed, "class_name") == ["dog", "cat"]
    assert np.array_equal(in_order(packed, "image"), IMAGES)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (PLANES, "Reshape"),
        ({"a": IMAGES, "b": IMAGES}, "--image-column"),
        ({"x": IMAGES, "y": []}, "2 images, but 0 labels"),
        ({"x": [IMAGES[0], IMAGES[1, :9]]}, "differ in shape"),
        ([{"picture": IMAGES[0]}], "Item 0 should be a dict"),
        ([{"image": None}], "Item 0: an image is"),
        ([{"image": IMAGES[0], "label": label} for label in ("a", 0.5)], "Item 1: the labels"),
    ],
)
def test_bad_arrays_and_dicts_are_explained(pack, source, message):
    with pytest.raises(tfreel.Error, match=message):
        pack(source)


def test_dicts_take_every_form_of_image(pack, tmp_path):
    pixels = picture()
    forms = pixels, Image.fromarray(pixels), encoded(pixels), save(tmp_path / "a.png", pixels)
    rows = (
        {"image": f, "label": "ab"[i % 2], "filename": str(i + 1), "n": i}
        for i, f in enumerate(forms)
    )
    packed = pack(rows, encode="png")
    assert in_order(packed, "label") == [0, 1, 0, 1]
    assert in_order(packed, "n") == [0, 1, 2, 3]
    assert np.array_equal(in_order(packed, "image"), [pixels] * 4)


def test_tfrecords_merge_by_class_name(pack, tmp_path):
    first = pack(class_folders(tmp_path / "a", ("cat", "dog"), each=1))
    second = pack(class_folders(tmp_path / "b", ("ant", "bee"), each=1))
    merged = pack([first.report.destination, second.report.destination], size=8)
    assert merged.labels == first.labels | second.labels
    assert merged.records["bee/0.png"]["image"].shape == (8, 8, 3)
