"""The contenders for scans, satellite tiles and masks, which no faster peer than a DataLoader
reads.
"""

from pathlib import Path

from contenders import MEAN, STD, THREADS, endless

BANDS = 13


def load_tfreel(path, kind, batch, **_):
    import tfreel
    from tfreel import transforms as T

    flip = T.RandomHorizontalFlip()
    scaled = [T.ScaleJitter((512, 512), (0.5, 2)), T.RandomCrop(512, pad_if_needed=True)]
    steps = {
        "scans": [T.Resize(512), T.RandomRotation(10, "bilinear"), T.Normalize(0.5, 0.25)],
        "bands": [T.Resize(224), flip, T.Normalize([0.1] * BANDS, [0.05] * BANDS)],
        "masks": [*scaled, flip, T.Normalize()],
    }[kind]
    options = {"shuffle": True, "channels_first": True, "as_tuple": True, "transform": steps}
    return (
        len(labels) for _, labels in tfreel.Loader(tfreel.open(path), batch, **options).repeat()
    )


def load_albumentations(kind, batch, files, **_):
    """It reads the files with OpenCV, and the bands from .npy, which is faster than TIFF."""
    import albumentations as A
    import cv2
    import numpy as np
    from albumentations.pytorch import ToTensorV2

    cv2.setNumThreads(0)  # the workers take every core
    flip = A.HorizontalFlip()
    scaled = [
        A.LongestMaxSize(list(range(256, 1025, 16))),
        A.RandomCrop(512, 512, pad_if_needed=True),
    ]
    steps = {
        "scans": [A.Resize(512, 512), A.Rotate(10, p=1), A.Normalize(0.5, 0.25, 65535)],
        "bands": [A.Resize(224, 224), flip, A.Normalize([0.1] * BANDS, [0.05] * BANDS, 65535)],
        "masks": [*scaled, flip, A.Normalize(MEAN, STD)],
    }[kind]
    steps = A.Compose([*steps, ToTensorV2()])
    names = sorted(Path(files).glob("images/*" if kind == "masks" else "*/*"))

    class Files:
        def __len__(self):
            return len(names)

        def __getitem__(self, number):
            name = names[number]
            if kind == "masks":
                mask = cv2.imread(f"{files}/masks/{name.stem}.png", cv2.IMREAD_UNCHANGED)
                sample = steps(image=cv2.imread(name, cv2.IMREAD_COLOR_RGB), mask=mask)
                return sample["image"], sample["mask"]
            image = np.load(name) if kind == "bands" else cv2.imread(name, cv2.IMREAD_UNCHANGED)
            return steps(image=image)["image"], 0

    return endless(Files(), batch, THREADS)
