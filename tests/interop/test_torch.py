import json

import albumentations
import lightning
import numpy as np
import pytest
import torch
from loading.test_spatial import extent, scene
from support import class_folders, encoded, picture, run_python, save, write_records
from torchvision import transforms as v1
from torchvision.transforms import v2

import tfreel
from tfreel import transforms
from tfreel._images.steps import draw_ops
from tfreel.transforms import Albumentations, Normalize, Torchvision


@pytest.fixture
def path(tmp_path):
    return write_records(
        tmp_path / "a.tfrecord", ({"image": encoded(picture(i)), "label": i} for i in range(22))
    )


@pytest.fixture
def scenes(tmp_path):
    return tfreel.open(write_records(tmp_path / "scenes.tfrecord", [scene()] * 11 + [scene(0)]))


def test_tensors_share_the_batchs_memory(path, monkeypatch):
    arrays, real = [], torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda array: arrays.append(array) or real(array))
    images, labels = next(iter(tfreel.torch.Loader(tfreel.open(path), 4)))
    assert (images.shape, images.is_contiguous(), labels.dtype) == (
        (4, 3, 24, 32),
        True,
        torch.int64,
    )
    assert images.data_ptr() == arrays[0].ctypes.data


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("channels_first", [True, False])
def test_normalising_on_the_device_gives_the_same(path, channels_first, dtype):
    device = "cpu"  # tests/gpu/on_a_card.py does this on a GPU
    here, there = (
        tfreel.torch.Loader(
            tfreel.open(path),
            4,
            transform=[Normalize(dtype=dtype)],
            device=d,
            channels_first=channels_first,
        )
        for d in (None, device)
    )
    for (expected, _), (found, _) in zip(here, there, strict=True):
        assert found.device.type == device
        assert torch.equal(found, expected)
    assert "after the upload" in there.explain()
    there.load_state_dict(here.state_dict())


@pytest.mark.parametrize("size", [(375, 500), (343, 256), (100, 90), (31, 500)])
def test_geometry_means_what_torchvisions_does(size):
    pixels = picture(0, *size)
    for name, arguments in [
        ("Resize", [64]),
        ("Resize", [(40, 70)]),
        ("CenterCrop", [95]),
        ("CenterCrop", [(224, 31)]),
    ]:
        theirs = getattr(v2, name)(*arguments)(torch.from_numpy(pixels).permute(2, 0, 1))
        ours = getattr(transforms, name)(*arguments)(pixels)
        assert np.abs(theirs.permute(1, 2, 0).numpy().astype(int) - ours).max() <= 2
    torch.manual_seed(0)
    crop, image = v2.RandomResizedCrop(8), torch.empty(3, *size)
    theirs = np.array(
        [v1.RandomResizedCrop.get_params(image, crop.scale, crop.ratio) for _ in range(4000)]
    )
    plans = (
        draw_ops([transforms.RandomResizedCrop(8)._step()], *size, seed).list()[0]
        for seed in range(4000)
    )
    ours = np.array(
        [(p.y.start, p.x.start, p.y.stop - p.y.start, p.x.stop - p.x.start) for p in plans]
    )
    deciles = np.arange(10, 100, 10)
    assert np.abs(
        np.percentile(theirs, deciles, axis=0) - np.percentile(ours, deciles, axis=0)
    ).max() <= 0.04 * max(size)


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (1, False), (4, True)])
@pytest.mark.filterwarnings("ignore:This DataLoader")
def test_a_dataset_works_in_dataloader(path, workers, persistent):
    data = tfreel.open(path)
    data[0]
    loader = torch.utils.data.DataLoader(
        data, 4, shuffle=True, num_workers=workers, persistent_workers=persistent
    )
    first, second = ([n for batch in loader for n in batch["label"].tolist()] for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(22))
    assert first != second


def test_roles_survive_dataloaders_collation(tmp_path):
    tfreel.pack(class_folders(tmp_path / "in"), tmp_path / "out", layout="inception")
    batch = next(iter(torch.utils.data.DataLoader(tfreel.open(tmp_path / "out"), 6)))
    assert (batch["image"].shape, sorted(batch["label"].tolist())) == (
        (6, 24, 32, 3),
        [1, 1, 1, 2, 2, 2],
    )


TWO_RANKS = """
import json, sys, torch, torch.distributed as dist, tfreel.torch
rank, path = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", f"file://{path}.meeting", rank=rank, world_size=2)
data, own = tfreel.open(path)[:21], []
for images, labels in tfreel.torch.Loader(data, 5, shuffle=True):
    dist.all_reduce(torch.ones(1))  # would hang if the ranks' steps differed
    own += labels.tolist()
# Under a wrapper that divides the data itself, nothing is divided twice.
wrapped = torch.utils.data.DataLoader(data, 3, sampler=torch.utils.data.DistributedSampler(data))
whole = tfreel.torch.Loader(data, 5, rank=0, world_size=1)
print(json.dumps([own, [n for b in wrapped for n in b["label"].tolist()], len(whole)]))
dist.destroy_process_group()
"""


def test_two_processes_over_gloo(path, monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with ThreadPoolExecutor(2) as pool:
        outputs = pool.map(lambda rank: run_python(TWO_RANKS, rank, path), range(2))
        first, second = (json.loads(output.splitlines()[-1]) for output in outputs)
    assert sorted(first[0] + second[0]) == sorted({*first[1], *second[1]}) == list(range(21))
    assert first[2] == 5


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen, self.validated = torch.nn.Parameter(torch.ones(1)), [], 0

    def training_step(self, batch, _):
        self.seen.append(batch[1].tolist())
        return (self.weight * batch[0].float().mean()).sum()

    def validation_step(self, batch, _):
        self.validated += len(batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.filterwarnings("ignore")
def test_lightning_fits_checkpoints_and_resumes(path, tmp_path):
    def fit(checkpoint=None):
        def saver(**when):
            return lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, save_top_k=-1, **when)

        savers = [saver(filename="{step}", every_n_train_steps=1), saver(filename="{epoch}")]
        trainer = lightning.Trainer(
            max_epochs=3,
            accelerator="cpu",
            logger=False,
            enable_progress_bar=False,
            num_sanity_val_steps=0,
            enable_checkpointing=not checkpoint,
            callbacks=[] if checkpoint else savers,
        )
        torch.manual_seed(0)  # at an epoch's end, Lightning restores no loader
        model, data = Recorder(), tfreel.open(path)
        loaders = tfreel.torch.Loader(data, 4, shuffle=True), tfreel.torch.Loader(data, 5)
        trainer.fit(model, *loaders, ckpt_path=checkpoint and tmp_path / checkpoint)
        return model

    whole = fit()
    assert (len(whole.seen), whole.validated, whole.seen[:6] != whole.seen[6:12]) == (18, 66, True)
    for checkpoint, step in [
        ("step=1.ckpt", 1),
        ("step=8.ckpt", 8),
        ("step=6.ckpt", 6),
        ("epoch=0.ckpt", 6),
    ]:
        assert fit(checkpoint).seen == whole.seen[step:], checkpoint


@pytest.mark.filterwarnings("ignore")
def test_the_shorter_of_two_loaders_draws_anew_and_both_resume(path, tmp_path):
    class Pair(Recorder):
        def training_step(self, batch, _):
            self.seen.append([images.numpy().tobytes() for images, _ in batch])
            return self.weight.sum()

    def fit(checkpoint=None):
        saver = lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path, "{step}", save_top_k=-1, every_n_train_steps=1
        )
        quiet = {
            "logger": False,
            "enable_progress_bar": False,
            "enable_checkpointing": not checkpoint,
        }
        trainer = lightning.Trainer(
            max_epochs=3, accelerator="cpu", callbacks=[] if checkpoint else [saver], **quiet
        )
        data, steps = tfreel.open(path), [transforms.RandomResizedCrop(8)]
        pair = [tfreel.torch.Loader(d, 4, shuffle=True, transform=steps) for d in (data[:8], data)]
        trainer.fit(model := Pair(), pair, ckpt_path=checkpoint and tmp_path / checkpoint)
        return model.seen

    whole = fit()
    assert len({images for pair in whole for images in pair}) == 36
    for step in (3, 8, 12):
        assert fit(f"step={step}.ckpt") == whole[step:], step


def test_the_seed_follows_torchs_unless_it_is_stated(path):
    def order(before, after=None, **options):
        torch.manual_seed(before)
        loader = tfreel.torch.Loader(tfreel.open(path), 22, shuffle=True, **options)
        if after:
            torch.manual_seed(after)
        return next(iter(loader))[1].tolist()

    assert order(1) == order(1) == order(5, after=1) != order(2)
    plain = tfreel.Loader(tfreel.open(path), 22, shuffle=True, seed=3).batch(0, 0)["label"]
    assert order(1, seed=3) == order(2, seed=3) == plain.tolist()
    assert order(1, rank=0, world_size=2) == order(2, rank=0, world_size=2)


@pytest.mark.parametrize("options", [{}, {"last": "drop"}, {"rank": 3, "world_size": 5}])
def test_the_sampler_counts_samples(path, options):
    loader = tfreel.torch.Loader(tfreel.open(path), 4, **options)
    assert len(loader.sampler) == sum(len(labels) for _, labels in loader)


@pytest.mark.parametrize("steps", [[], [transforms.PadBoxes(3)]])
def test_crowds_are_targets_only_when_asked_for(tmp_path, steps):
    save(tmp_path / "0.png", picture())
    objects = [
        {"id": n, "image_id": 1, "category_id": 1, "bbox": [n, 2, 9, 9], "iscrowd": 1 - n}
        for n in range(2)
    ]
    images, names = [{"id": 1, "file_name": "0.png"}], [{"id": 1, "name": "person"}]
    content = {"images": images, "categories": names, "annotations": objects}
    data = tfreel.open(save(tmp_path / "coco.json", json.dumps(content)))
    fields = ["image", "boxes", "box_labels"]
    (batch,) = tfreel.torch.Loader(data, 1, as_tuple=False, fields=fields, transform=steps)
    assert tfreel.torch.targets(batch)[0]["boxes"].tolist() == [[1, 2, 10, 11]]
    assert tfreel.torch.targets(batch, crowds=True)[0]["iscrowd"].tolist() == [1, 0]


def test_tensors_that_a_step_returns_make_one_batch(path):
    def processed(sample, rng):
        return {"pixel_values": torch.from_numpy(sample["image"]).permute(2, 0, 1)}

    loader = tfreel.torch.Loader(tfreel.open(path), 4, as_tuple=False, transform=[processed])
    assert loader.batch(0, 0)["pixel_values"].shape == (4, 3, 24, 32)


ADAPTED = {
    "v2": lambda: Torchvision(
        v2.Compose(
            [
                v2.RandomResizedCrop(9),
                v2.ColorJitter(0.4, 0.4),
                v2.ToDtype(torch.float32, scale=True),
                v2.GaussianNoise(),
            ]
        )
    ),
    "v1": lambda: Torchvision(v1.Compose([v1.RandomCrop(9), v1.RandomRotation(30), v1.ToTensor()])),
    "albumentations": lambda: Albumentations(
        albumentations.Compose([albumentations.RandomCrop(9, 9), albumentations.GaussNoise(p=1)])
    ),
}


@pytest.mark.parametrize("name", ADAPTED)
def test_adapted_transforms_are_repeatable_and_leave_torchs_generator_alone(path, name):
    data, before = tfreel.open(path)[[0] * 12], torch.get_rng_state()
    first, second = (
        torch.cat(
            [
                images
                for images, _ in tfreel.torch.Loader(
                    data, 3, transform=[ADAPTED[name]()], threads=threads, seed=0
                )
            ]
        )
        for threads in (1, 4)
    )
    assert (first.shape, len(first.unique(dim=0))) == ((12, 3, 9, 9), 12)
    assert torch.equal(first, second)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    "adapter",
    [
        Torchvision(
            v2.Compose([v2.RandomCrop(50), v2.RandomVerticalFlip(), v2.SanitizeBoundingBoxes()])
        ),
        Albumentations(
            albumentations.Compose(
                [albumentations.RandomCrop(50, 50), albumentations.VerticalFlip()],
                albumentations.BboxParams("pascal_voc"),
            )
        ),
    ],
)
def test_adapted_transforms_move_boxes_and_masks(scenes, adapter):
    fields = ["image", "mask", "boxes", "box_labels"]
    (batch,) = tfreel.Loader(scenes, 12, fields=fields, as_tuple=True, transform=[adapter])
    assert 0 < sum(map(len, batch[3])) < 22
    for image, mask, boxes, labels in zip(*batch, strict=True):
        for box, label in zip(boxes, labels, strict=True):
            for inside in (
                (image[..., label - 1], mask == label) if min(box[2:] - box[:2]) > 1 else ()
            ):
                assert np.abs(extent(inside) - box).max() <= 1


@pytest.mark.parametrize(
    ("bare", "hint"),
    [
        (v2.Resize(4), "Torchvision"),
        (v1.Compose([]), "Torchvision"),
        (albumentations.Blur(), "Albumentations"),
    ],
)
def test_a_bare_transform_is_refused(path, bare, hint):
    with pytest.raises(tfreel.UsageError, match=f"transforms.{hint}"):
        tfreel.Loader(tfreel.open(path), 4, transform=[bare])


def test_a_geometry_step_refuses_a_channels_first_tensor():
    with pytest.raises(tfreel.UsageError, match="height x width x channels"):
        transforms.CenterCrop(8)(torch.zeros(3, 20, 20))


def test_data_loader_keywords_are_translated(path):
    with pytest.raises(TypeError, match="last='drop'"):
        tfreel.torch.Loader(tfreel.open(path), 4, drop_last=True)


def test_normalizing_on_a_device_needs_a_shape_too(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [{"img_raw": bytes(range(256)) * 3, "label": 1}])
    with pytest.raises(tfreel.UsageError, match="unknown shape"):
        tfreel.torch.Loader(tfreel.open(path), 1, transform=[Normalize()], device="cpu")


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float32"])
def test_normalizing_on_a_device_gives_the_same_numbers(tmp_path, dtype):
    path = write_records(tmp_path / "a.tfrecord", [{"image": picture().astype(dtype).tobytes()}])
    data = tfreel.open(path, schema={"image": tfreel.Image(shape=(24, 32, 3), dtype=dtype)})
    (there,), (here,) = (
        next(iter(tfreel.torch.Loader(data, 1, transform=[Normalize()], device=device)))
        for device in ("cpu", None)
    )
    np.testing.assert_allclose(there, here, atol=1e-3)


def test_reversed_views_become_tensors(path):
    def ragged(sample, rng):
        return sample | {"steps": np.arange(sample["label"] + 2)[::-1]}

    (steps,) = next(
        iter(tfreel.torch.Loader(tfreel.open(path), 2, fields=["steps"], transform=[ragged]))
    )
    assert [row.tolist() for row in steps] == [[1, 0], [2, 1, 0]]
