"""Grain, JAX, DALI and pycocotools."""

import json

import numpy as np
import pytest
from support import class_folders

import tfreel


@pytest.fixture
def packed(tmp_path):
    tfreel.pack(class_folders(tmp_path / "in", each=5), tmp_path / "out", encode="raw", shards=2)
    return tmp_path / "out"


def test_a_dataset_is_a_grain_source_that_resumes(packed):
    import grain

    def batches():
        data = tfreel.open(packed)
        sampler = grain.samplers.IndexSampler(
            len(data), grain.sharding.NoSharding(), True, 1, seed=3
        )
        return iter(
            grain.DataLoader(
                data_source=data, sampler=sampler, operations=[grain.transforms.Batch(2)]
            )
        )

    first, second = batches(), batches()
    names = list(next(first)["filename"])
    second.set_state(first.get_state())
    names += [name for batch in second for name in batch["filename"]]
    assert sorted(names) == sorted(tfreel.open(packed).column("filename"))


def test_jax_takes_a_batch_as_it_is(packed):
    import jax

    batch = tfreel.Loader(tfreel.open(packed), 4, fields=["image", "label"]).batch(0, 0)
    assert jax.jit(lambda batch: batch["image"].sum())(batch) == batch["image"].sum()


def test_dali_reads_our_files_by_our_index(packed):
    from nvidia.dali import fn, pipeline_def, tfrecord

    indexes = tfreel.index(packed, dali=True).dali_files

    @pipeline_def(batch_size=10, num_threads=1, device_id=None)
    def pipeline():
        features = {"image": tfrecord.FixedLenFeature((), tfrecord.string, "")}
        paths = [index.removesuffix(".idx") for index in indexes]
        return fn.readers.tfrecord(path=paths, index_path=indexes, features=features)["image"]

    (images,) = pipeline().run()
    assert [np.array(image).tobytes() for image in images] == list(
        tfreel.open(packed).column("image")
    )


@pytest.mark.filterwarnings("ignore:__array__")
def test_pycocotools_agrees_on_masks_and_loads_what_unpack_writes(real_data, tmp_path):
    from pycocotools.coco import COCO

    source = real_data / "annotations/coco-dali-pixelwise"
    tfreel.pack(source, tmp_path / "out")
    tfreel.unpack(tmp_path / "out", tmp_path / "back")
    original, ours = (
        COCO(source / "instances.json"),
        COCO(tmp_path / "back/annotations/instances_train.json"),
    )
    assert (ours.imgs.keys(), len(ours.anns)) == (
        original.imgs.keys(),
        len(json.loads((source / "instances.json").read_text())["annotations"]),
    )
    for image in original.imgs:
        for theirs, own in zip(original.imgToAnns[image], ours.imgToAnns[image], strict=True):
            assert (
                original.cats[theirs["category_id"]]["name"]
                == ours.cats[own["category_id"]]["name"]
            )
            assert np.allclose(theirs["bbox"], own["bbox"], atol=1.01)
            first, second = original.annToMask(theirs), ours.annToMask(own)
            assert (first & second).sum() > 0.995 * (first | second).sum()
