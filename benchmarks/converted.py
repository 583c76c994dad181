"""Two usual Albumentations pipelines, in a DataLoader and converted."""

import warnings
from pathlib import Path

from contenders import THREADS, endless


def pipeline(kind):
    import albumentations as A
    from albumentations.pytorch import ToTensorV2

    warnings.simplefilter("ignore")  # it advises against ShiftScaleRotate, which many use
    classes = [
        A.RandomResizedCrop((224, 224)),
        A.HorizontalFlip(),
        A.ShiftScaleRotate(),
        A.RandomBrightnessContrast(),
        A.HueSaturationValue(),
        A.OneOf([A.GaussianBlur(), A.MotionBlur(), A.GaussNoise((0.02, 0.1))], p=0.3),
        A.CoarseDropout(),
    ]
    masks = [
        A.LongestMaxSize(512),
        A.PadIfNeeded(512, 512),
        A.RandomCrop(384, 384),
        A.D4(),
        A.OneOf(
            [A.Affine((0.8, 1.2), rotate=(-20, 20)), A.ElasticTransform(120, 6), A.Perspective()]
        ),
        A.OneOf([A.CLAHE(), A.RandomBrightnessContrast(), A.RandomGamma()], p=0.8),
        A.GaussNoise((0.02, 0.1), p=0.2),
    ]
    return A.Compose([*(masks if kind == "masks" else classes), A.Normalize(), ToTensorV2()])


def load_tfreel(path, kind, batch, **_):
    import tfreel

    steps = tfreel.transforms.from_albumentations(pipeline(kind))
    options = {"shuffle": True, "channels_first": True, "as_tuple": True, "transform": steps}
    loader = tfreel.Loader(tfreel.open(path), batch, **options)
    return (len(labels) for _, labels in loader.repeat())


def load_albumentations(kind, batch, files, **_):
    from peers import cv2, decode, read

    steps, names = pipeline(kind), sorted(Path(files).glob("*/*.jpg"))

    class Files:
        def __len__(self):
            return len(names)

        def __getitem__(self, number):
            image = decode(read(name := names[number]))
            if kind != "masks":
                return steps(image=image)["image"], 0
            mask = cv2.imread(f"{files}/masks/{name.stem}.png", cv2.IMREAD_UNCHANGED)
            sample = steps(image=image, mask=mask)
            return sample["image"], sample["mask"]

    return endless(Files(), batch, THREADS)
