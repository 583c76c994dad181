"""Parquet files."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import encoded, picture, save

import tfreel


def test_parquet(pack, tmp_path):
    rows = {"picture": [encoded(picture()), None, b"?"], "kind": ["cat"] * 3, "raw": [b"\xff"] * 3}
    pq.write_table(pa.table(rows), tmp_path / "val.parquet")
    packed = pack(tmp_path, label_column="kind")
    assert (packed.labels, len(packed.skipped)) == ({"val_00000.png": "cat"}, 2)
    assert packed.records["val_00000.png"]["raw"] == b"\xff"
    with pytest.raises(tfreel.DataError, match="not whole Parquet"):
        pack(save(tmp_path / "cut.parquet", (tmp_path / "val.parquet").read_bytes()[:-9]))


def test_parquet_that_names_its_images(pack, images):
    root = images("a.png", "b.png")
    pq.write_table(pa.table({"file_name": ["b.png"], "label": ["x"]}), root / "metadata.parquet")
    assert pack(root).labels == {"b.png": "x"}
