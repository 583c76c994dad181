"""Draws images/gallery.jpg: what each step does to one picture. Run `python docs/gallery.py`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import tfreel
from tfreel import transforms as T

HEIGHT, WIDTH, DRAWS, COLUMNS, CAPTION = 96, 128, 3, 3, 24
STEPS = """
Resize(48, interpolation="nearest")
CenterCrop(64)
RandomCrop(80, 16, padding_mode="reflect")
RandomResizedCrop(96)
RandomHorizontalFlip(p=1)
RandomVerticalFlip(p=1)
Letterbox(96)
Pad(12, fill=(255, 128, 0))
RandomRotation(45, "bilinear")
RandomAffine(15, (0.2, 0.2), (0.7, 1.2), 20)
RandomZoomOut(114, (1, 2), p=1)
ScaleJitter((96, 96), (0.3, 1))
RandomShortestSize([40, 64, 88])
RandomPhotometricDistort(p=1)
ColorJitter(0.5, 0.5, 0.5, 0.2)
Grayscale(3)
RandomGrayscale(p=1)
GaussianBlur(23, (0.5, 4))
RandomSolarize(160, p=1)
RandomPosterize(2, p=1)
RandomEqualize(p=1)
RandomAutocontrast(p=1)
RandomAdjustSharpness(6, p=1)
RandomInvert(p=1)
RandomErasing(p=1, value="random")
TrivialAugmentWide()
RandAugment(magnitude=20)
AutoAugment()
Mosaic((96, 128), scale=(0.5, 1))
RandomPerspective(p=1)
ElasticTransform(120)
Affine((0.7, 1.2), rotate=30, padding_mode="reflect", p=1)
RandomTranspose(p=1)
RandomRotate90()
D4()
LongestMaxSize(64)
PadIfNeeded(128, position="random")
RandomBrightnessContrast(0.3, 0.4, p=1)
RandomGamma((0.4, 2), p=1)
HueSaturationValue(p=1)
CLAHE(p=1)
BoxBlur(p=1)
MotionBlur((7, 15), p=1)
GaussianNoise()
CoarseDropout((3, 6), p=1)
MixUp(4)
CutMix(4)
""".strip().splitlines()


def landscape(sky):
    """Drawn, so that it needs no licence. Its colours are dull, to leave contrast room to grow."""
    shade = np.linspace(0.75, 1.1, 4 * HEIGHT)[:, None, None] * np.ones((1, 4 * WIDTH, 1))
    image = Image.fromarray((shade * sky).astype(np.uint8))
    pen = ImageDraw.Draw(image)
    pen.ellipse((370, 36, 460, 126), (215, 195, 90))
    pen.polygon([(0, 270), (140, 110), (250, 230), (330, 170), (512, 280)], (110, 105, 125))
    pen.rectangle((0, 260, 512, 384), (80, 145, 75))
    pen.rectangle((70, 220, 210, 330), (205, 190, 160))
    pen.polygon([(50, 222), (140, 150), (230, 222)], (175, 65, 55))
    pen.rectangle((95, 265, 130, 330), (90, 65, 50))
    pen.rectangle((155, 250, 190, 285), (75, 115, 170))
    for x in range(270, 500, 26):
        pen.rectangle((x, 300, x + 9, 350), (210, 210, 200))
    return np.array(image.filter(ImageFilter.SMOOTH).resize((WIDTH, HEIGHT)))


def results(step, pixels):
    if isinstance(step, T.MixUp | T.CutMix | T.Mosaic):
        with tempfile.TemporaryDirectory() as folder:
            with tfreel.Writer(path := Path(folder, "pair.tfrecord")) as writer:
                writer.write_batch(
                    {"image": np.stack([pixels, landscape((200, 120, 70))[:, ::-1]])}
                )
            with tfreel.open(path) as data:
                loader = tfreel.Loader(data, 2, transform=[step])
                return [loader.batch(epoch, 0)["image"][0] for epoch in range(DRAWS)]
    draws = (step(pixels, np.random.default_rng(seed)) for seed in range(DRAWS))
    return list({drawn.tobytes(): drawn for drawn in draws}.values())


def draw(path):
    pixels, font = landscape((120, 160, 200)), ImageFont.load_default(14)
    cells = {"The picture": [pixels]} | {
        text: results(eval(text, vars(T)), pixels) for text in STEPS
    }
    across, down = DRAWS * (WIDTH + 4) + 16, HEIGHT + CAPTION + 8
    sheet = Image.new("RGB", (COLUMNS * across, -(-len(cells) // COLUMNS) * down), "white")
    for number, (text, pictures) in enumerate(cells.items()):
        left, top = number % COLUMNS * across + 8, number // COLUMNS * down
        ImageDraw.Draw(sheet).text((left, top + 5), text, "black", font)
        for place, picture in enumerate(map(Image.fromarray, pictures)):
            picture.thumbnail((WIDTH, HEIGHT))
            sheet.paste(picture, (left + place * (WIDTH + 4), top + CAPTION))
    sheet.save(path, quality=88, subsampling=0)


if __name__ == "__main__":
    draw(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent / "images/gallery.jpg")
