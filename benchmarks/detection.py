"""The contenders for detection. Each does its geometry first, so that colour costs it least."""

from contenders import THREADS

GREY = (123, 117, 104)


def geometry(T, kind):
    """Which tfreel and torchvision spell alike."""
    if kind == "ssd":
        crops = [T.RandomZoomOut(GREY), T.RandomIoUCrop(), T.Resize((300, 300))]
        return [
            *crops,
            T.RandomHorizontalFlip(),
            T.SanitizeBoundingBoxes(),
            T.RandomPhotometricDistort(),
        ]
    crops = [T.ScaleJitter((1024, 1024)), T.RandomCrop(1024, pad_if_needed=True)]
    return [*crops, T.RandomHorizontalFlip(), T.SanitizeBoundingBoxes()]


def load_tfreel(path, kind, batch, **_):
    import tfreel
    from tfreel import transforms as T

    steps = geometry(T, kind)
    if kind == "mosaic":
        affine = T.RandomAffine(0, (0.1, 0.1), (0.5, 1.5), interpolation="bilinear", fill=114)
        steps = [T.Mosaic(640), affine, T.ColorJitter(0.4, 0, 0.7, 0.015), T.RandomHorizontalFlip()]
    fields = ["image", "boxes", "box_labels", *["masks"] * (kind == "jitter")]
    options = {"shuffle": True, "channels_first": True, "fields": fields, "transform": steps}
    return (len(b["boxes"]) for b in tfreel.Loader(tfreel.open(path), batch, **options).repeat())


def as_lists(samples):
    return tuple(zip(*samples, strict=True))


def load_torchvision(kind, batch, files, **_):
    import contextlib
    import sys

    import torch
    from torchvision import datasets, io, tv_tensors
    from torchvision.transforms import v2

    with contextlib.redirect_stdout(sys.stderr):
        steps = v2.Compose(geometry(v2, kind))
        data = datasets.CocoDetection(f"{files}/images", f"{files}/coco.json", transforms=steps)
    # Tensors, which v2 resizes faster than it does Pillow's images.
    data._load_image = lambda n: tv_tensors.Image(io.decode_image(f"{files}/images/{n}.jpg", "RGB"))
    data = datasets.wrap_dataset_for_transforms_v2(
        data, ["boxes", "labels", *["masks"] * (kind == "jitter")]
    )
    sampler = torch.utils.data.RandomSampler(data, num_samples=10**9)
    loader = torch.utils.data.DataLoader(
        data, batch, sampler=sampler, num_workers=THREADS, collate_fn=as_lists
    )
    return (len(images) for images, _ in loader)


def load_dali(batch, files, **_):
    """NVIDIA's own SSD pipeline. It has no zooming out, so it can decode the crop alone."""
    from nvidia.dali import fn, pipeline_def

    @pipeline_def(batch_size=batch, num_threads=THREADS, device_id=None)
    def graph():
        encoded, boxes, labels = fn.readers.coco(
            file_root=f"{files}/images", annotations_file=f"{files}/coco.json", ratio=True,
            ltrb=True, random_shuffle=True,
        )  # fmt: skip
        begin, size, boxes, labels = fn.random_bbox_crop(
            boxes, labels, aspect_ratio=[0.5, 2], thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
            scaling=[0.3, 1], bbox_layout="xyXY", num_attempts=40,
        )  # fmt: skip
        image = fn.resize(fn.decoders.image_slice(encoded, begin, size), size=[300, 300])
        ranges = {
            "brightness": (0.875, 1.125),
            "contrast": (0.5, 1.5),
            "saturation": (0.5, 1.5),
            "hue": (-18.0, 18.0),
        }
        image = fn.color_twist(image, **{k: fn.random.uniform(range=v) for k, v in ranges.items()})
        flip = fn.random.coin_flip()
        return (
            labels,
            fn.flip(image, horizontal=flip),
            fn.bb_flip(boxes, ltrb=True, horizontal=flip),
        )

    pipeline = graph()
    while True:
        yield len(pipeline.run()[0])


def load_ultralytics(batch, files, **_):
    """Its default recipe, which keeps the photos of its recent mosaics decoded in memory."""
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_dataloader, build_yolo_dataset

    described = {"names": {n: f"c{n}" for n in range(10)}, "nc": 10, "channels": 3}
    data = build_yolo_dataset(get_cfg(), f"{files}/images", batch, described)
    data.transforms.transforms = [  # tfreel's recipe has no blur either
        step for step in data.transforms.transforms if type(step).__name__ != "Albumentations"
    ]
    loader = build_dataloader(data, batch, THREADS, pin_memory=False)
    while True:
        yield from (len(images["img"]) for images in loader)
