"""Packs a folder of images (or a few drawn shapes), reads shuffled batches and draws a sheet.

python examples/demo.py OUTPUT_FOLDER [IMAGE_FOLDER]
"""

import colorsys
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

import tfreel
from tfreel.transforms import RandomHorizontalFlip, RandomResizedCrop

CORNERS = {"triangle": 3, "square": 4, "hexagon": 6, "circle": 90}


def draw_shapes(folder, each=48):
    rng = random.Random(0)

    def colour(saturation, value):
        return tuple(
            int(255 * part) for part in colorsys.hsv_to_rgb(rng.random(), saturation, value)
        )

    for name, corners in CORNERS.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            width, height = rng.choice([(640, 480), (480, 640), (560, 560)])
            image = Image.new("RGB", (width, height), colour(0.15, 0.98))
            place = (
                width / 2 + rng.randint(-50, 50),
                height / 2 + rng.randint(-50, 50),
                rng.randint(110, 180),
            )
            ImageDraw.Draw(image).regular_polygon(
                place, corners, rng.randrange(360), colour(0.7, 0.8)
            )
            image.reduce(2).save(folder / name / f"{number:02}.jpg", quality=92)
    return folder


output = Path(sys.argv[1])
images = sys.argv[2] if len(sys.argv) > 2 else draw_shapes(output / "shapes")
print(tfreel.pack(images, output / "packed", overwrite=True), end="\n\n")

data = tfreel.open(output / "packed", split="all")
crops = [RandomResizedCrop(224), RandomHorizontalFlip()]
for _, batch in zip(range(3), tfreel.Loader(data, 64, shuffle=True, transform=crops), strict=False):
    print("A batch:", batch["image"].shape, batch["filename"][:3])

print(tfreel.show(data, output / "sheet.png", overwrite=True))
