"""Folders and columns that are fields of one record, and no classes."""

import numpy as np
import pytest
from measured import cells, depth_map, disc, packed, picture, save

import tfreel


def test_a_column_of_npy_files_does_not_become_classes(tmp_path):
    rows = ["image,depth"]
    for number in range(8):
        save(tmp_path / "rgb" / f"{number}.png", picture(number))
        np.save(tmp_path / f"{number}.npy", depth_map(number).astype(np.float32))
        rows.append(f"rgb/{number}.png,{number}.npy")
    (tmp_path / "list.csv").write_text("\n".join(rows))
    data = packed(tmp_path / "list.csv", tmp_path)
    assert "0.npy" not in (data.classes or [])


@pytest.mark.parametrize("names", [("LR", "HR"), ("input", "target"), ("noisy", "clean")])
def test_two_folders_of_paired_images_are_not_two_classes(tmp_path, names):
    for number in range(8):
        clean = picture(number, 96, 96)
        save(tmp_path / "pairs" / names[0] / f"{number}.png", clean[::2, ::2])
        save(tmp_path / "pairs" / names[1] / f"{number}.png", clean)
    data = packed(tmp_path / "pairs", tmp_path)
    assert data.classes != sorted(names)


def test_before_and_after_images_with_one_mask_stay_in_one_record(tmp_path):
    for number in range(6):
        save(tmp_path / "change" / "A" / f"{number}.png", picture(number))
        save(tmp_path / "change" / "B" / f"{number}.png", picture(number + 50))
        save(tmp_path / "change" / "label" / f"{number}.png", disc(number).astype(np.uint8))
    data = packed(tmp_path / "change", tmp_path)
    assert len(data) == 6


def test_masks_with_hundreds_of_objects_are_still_found(tmp_path):
    for number in range(4):
        save(tmp_path / "nuclei" / "images" / f"{number}.png", picture(number, 256, 256))
        save(tmp_path / "nuclei" / "masks" / f"{number}.png", cells(440))
    data = packed(tmp_path / "nuclei", tmp_path)
    assert data.classes != ["images", "masks"]
    assert np.array_equal(data[0]["mask"], cells(440))


def test_of_several_masks_none_is_taken_unasked(tmp_path):
    for number in range(4):
        name, shape = f"town_{number:06}_000019", disc(number).astype(np.uint8)
        save(tmp_path / "leftImg8bit" / f"{name}_leftImg8bit.png", picture(number))
        save(tmp_path / "gtFine" / f"{name}_gtFine_labelIds.png", shape * 19 + 7)
        save(tmp_path / "gtFine" / f"{name}_gtFine_labelTrainIds.png", shape * 13)
    with pytest.raises(tfreel.UsageError, match=r"_labelIds.png\S\s[\s\S]*_labelTrainIds.png['\"]"):
        tfreel.pack(tmp_path / "leftImg8bit", tmp_path / "out", masks=tmp_path / "gtFine")


def test_several_columns_of_decimals_are_one_target(tmp_path):
    rows = ["image,yaw,pitch,roll"]
    for number in range(4):
        save(tmp_path / f"{number}.png", picture(number))
        rows.append(f"{number}.png,{number + 0.5},-2.25,1.5")
    (tmp_path / "poses.csv").write_text("\n".join(rows))
    data = packed(tmp_path / "poses.csv", tmp_path, label_column="yaw,pitch,roll")
    assert np.array_equal(data[0]["label"], [0.5, -2.25, 1.5])
