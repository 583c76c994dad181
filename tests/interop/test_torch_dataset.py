"""tfreel.torch.Dataset under PyTorch's own DataLoader, beside ImageFolder."""

import os
import pickle
import threading

import albumentations as A
import numpy as np
import pytest
import torch
import transformers
from albumentations.pytorch import ToTensorV2
from painted import painted_scenes
from PIL import Image
from support import class_folders, picture
from torch.utils.data import ConcatDataset, DataLoader, Subset, default_collate
from torchvision import datasets
from torchvision import transforms as v1

import tfreel
from tfreel import transforms as T
from tfreel.torch import Dataset

CROPS = [T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.Normalize()]
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("photos"), ("cat", "dog", "fox"), 7)


PIPELINES = {
    "torchvision": v1.Compose([v1.Resize(20), v1.CenterCrop(16), v1.ToTensor()]),
    "a function of a Pillow image": lambda image: v1.functional.to_tensor(image.rotate(180)),
    "a list of both": v1.Compose([v1.Lambda(lambda image: image.convert("L")), v1.ToTensor()]),
    "two views": lambda image: [v1.functional.to_tensor(image.rotate(n)) for n in (0, 180)],
    "a dict": lambda image: {"pixels": v1.functional.to_tensor(image)},
    "a vector": v1.Compose([v1.ToTensor(), v1.Lambda(torch.flatten)]),
    "an array, by a default": lambda image, top=1: np.array(image)[top:],
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", PIPELINES)
def test_it_stands_in_for_image_folder(folder, name, workers):
    options = {"transform": PIPELINES[name], "target_transform": lambda label: label + 1}
    ours, theirs = Dataset(folder, **options), datasets.ImageFolder(folder, **options)
    assert (ours.class_to_idx, ours.targets) == (theirs.class_to_idx, theirs.targets)
    assert (type(ours[-1]), type(ours[-1][1]), ours[-1][1]) == (tuple, int, 3)
    found, expected = (list(DataLoader(data, 4, num_workers=workers)) for data in (ours, theirs))
    torch.testing.assert_close(found, expected, atol=2 / 255, rtol=0)


def test_it_takes_albumentations(folder):
    pipeline = A.Compose([A.CenterCrop(8, 12), A.Normalize(), ToTensorV2()])
    data = Dataset(folder, pipeline)
    torch.testing.assert_close(data[3][0], pipeline(image=data.data[3]["image"])["image"])


@pytest.mark.parametrize("workers", [0, 2])
def test_draws_follow_torchs_generator(folder, workers):
    def epochs(seed, threads):
        torch.manual_seed(seed)
        data = Subset(Dataset(folder, CROPS, threads=threads), [0] * 8)
        loader = DataLoader(data, 2, num_workers=workers, persistent_workers=bool(workers))
        return torch.cat([images for _ in range(2) for images, _ in loader])

    assert torch.equal(epochs(1, 1), epochs(1, 3))
    assert len(torch.cat([epochs(1, 1), epochs(2, 1)]).unique(dim=0)) == 32


def test_a_batch_is_its_samples_and_is_joined_without_a_copy(folder):
    data = Dataset(folder, CROPS, fields={"pixel_values": "image", "labels": "label"})
    torch.manual_seed(0)
    rows = data.__getitems__([5, 9, 20])
    torch.manual_seed(0)
    torch.testing.assert_close(default_collate(rows), default_collate([data[5], data[9], data[20]]))
    assert default_collate(rows)["pixel_values"].data_ptr() == rows[0]["pixel_values"].data_ptr()
    plain = pickle.loads(pickle.dumps(rows))
    torch.testing.assert_close(default_collate(rows[::-1]), default_collate(plain[::-1]))
    rows[1]["pixel_values"] = rows[1]["pixel_values"].transpose(1, 2)
    assert torch.equal(default_collate(rows)["pixel_values"][1], rows[1]["pixel_values"])


def test_samples_of_any_size_reach_a_collate_function(tmp_path):
    scenes = [scene for side in (64, 80) for scene in painted_scenes(2, height=side, width=96)]
    tfreel.pack(scenes, tmp_path, shuffle=False)
    data = Dataset(tmp_path, fields=["image", "boxes", "masks"])
    (samples,) = DataLoader(data, 4, collate_fn=list, num_workers=1)
    for (image, boxes, masks), stored in zip(samples, data.data, strict=True):
        assert np.array_equal(image.permute(1, 2, 0), stored["image"])
        np.testing.assert_equal((boxes.numpy(), masks.numpy()), (stored["boxes"], stored["masks"]))
    assert Dataset(tmp_path, [T.Mosaic(48)])[0][0].shape == (3, 48, 48)


def test_views_mixtures_sums_and_copies(folder):
    views = Dataset(folder, [T.Views([CROPS[:2], [T.RandomCrop(8)]])])
    (large, small), _ = next(iter(DataLoader(ConcatDataset([views, views]), 3)))
    assert (large.shape, small.shape) == ((3, 3, 16, 16), (3, 3, 8, 8))
    mixed = tfreel.mix([views.data[:7], views.data[7:]], length=30)
    data = pickle.loads(pickle.dumps(Dataset(mixed, fields=["label", "_source"])))
    assert list(data) == [(sample["label"], sample["_source"]) for sample in mixed]


def test_workers_share_the_cores(folder, monkeypatch):
    def threads(samples):
        return max(1, sum(thread.name.startswith("tfreel-") for thread in threading.enumerate()))

    monkeypatch.setattr("tfreel._threads.usable_cpus", lambda: 12)
    monkeypatch.setitem(os.environ, "LOCAL_WORLD_SIZE", "2")
    data = Dataset(folder, CROPS)
    loaders = [DataLoader(data, 21, collate_fn=threads, num_workers=n) for n in (0, 2, 6)]
    assert [next(iter(loader)) for loader in loaders] == [6, 3, 1]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_workers_memory_is_used_again_only_after_its_batch_is_dropped(folder, start):
    data = Subset(Dataset(folder, [T.Resize((200, 200)), T.Normalize()]), list(range(21)) * 6)
    loader = DataLoader(data, 3, num_workers=1, multiprocessing_context=start)
    kept = {step: images[1:] for step, (images, _) in enumerate(loader) if step % 3 == 0}
    assert {type(images) for images in kept.values()} == {torch.Tensor}
    for step, (expected, _) in enumerate(DataLoader(data, 3)):
        assert step not in kept or torch.equal(kept[step], expected[1:])


def test_a_collate_function_may_change_the_batch_in_a_worker(folder):
    def mixed(samples):
        images, _ = default_collate(samples)
        return images.mul_(2), images.roll(1, 0), pickle.loads(pickle.dumps(images))

    data = Dataset(folder, [T.Resize((200, 200)), T.Normalize()])
    found, expected = (list(DataLoader(data, 3, collate_fn=mixed, num_workers=n)) for n in (1, 0))
    torch.testing.assert_close(found, expected, atol=0, rtol=0)


def test_slips_are_explained(folder):
    with pytest.raises(tfreel.UsageError, match="collate_fn"):
        Dataset(folder, [*CROPS, T.MixUp()])
    with pytest.raises(TypeError, match=r"tfreel\.torch\.Dataset"):
        next(iter(DataLoader(tfreel.torch.Loader(tfreel.open(folder), 4))))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        *((name, {}) for name in ("ViT", "DeiT", "Beit", "Bit", "CLIP", "Siglip", "ConvNext")),
        *((name, {}) for name in ("MobileNetV1", "MobileNetV2")),
        ("ConvNext", {"size": {"shortest_edge": 224}}),
        ("ViT", {"do_normalize": False, "do_rescale": False}),
    ],
)
def test_an_image_processor_becomes_native_steps(tmp_path, model, options):
    processor = getattr(transformers, f"{model}ImageProcessor")(**options)
    tfreel.pack([{"image": (pixels := picture(0, 300, 404))}], tmp_path)
    (found,) = Dataset(tmp_path, processor)[0]
    expected = processor(Image.fromarray(pixels), return_tensors="pt")["pixel_values"][0].float()
    level = (expected.max() - expected.min()) / 255
    assert (found - expected).abs().mean() < level


def test_a_subclass_has_its_say_under_a_data_loader(folder):
    class Numbered(Dataset):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    *_, indices = next(iter(DataLoader(Numbered(folder, CROPS), 4)))
    assert indices.tolist() == [0, 1, 2, 3]
