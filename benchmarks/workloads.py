"""Builds the benchmarks' data from any folder of JPEGs, once."""

import functools
import io
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import tfreel

PHOTO_COUNT, OBJECT_PHOTOS, LARGE_COUNT, CLASSES, SHARDS = 3600, 1200, 24, 10, 6


class Data:
    def __init__(self, photos, folder):
        self.folder = Path(folder).absolute()
        self.photos = sorted(
            p.absolute() for p in Path(photos).rglob("*") if p.suffix.lower() in (".jpg", ".jpeg")
        )
        if not self.photos:
            raise SystemExit(f"{photos} holds no JPEG files.")

    def get(self, name):
        path = self.folder / name
        if not (done := self.folder / f"{name}.done").exists():
            shutil.rmtree(path, ignore_errors=True)
            self.folder.mkdir(parents=True, exist_ok=True)
            getattr(self, name)(path)
            done.touch()
        return path

    def photo_files(self, path):
        for number, photo in zip(range(PHOTO_COUNT), itertools.cycle(self.photos)):
            (path / f"c{number % CLASSES}").mkdir(parents=True, exist_ok=True)
            shutil.copyfile(photo, path / f"c{number % CLASSES}/{number}.jpg")

    def few_photo_files(self, path):
        for photo in sorted(self.get("photo_files").glob("*/*"))[::3]:
            (path / photo.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, path / photo.parent.name)

    def few_photos_packed(self, path):
        self._pack(self.get("few_photo_files"), path)

    def webp_files(self, path):
        @functools.cache
        def webp(photo):
            Image.open(photo).convert("RGB").save(file := io.BytesIO(), "WEBP", quality=85)
            return file.getvalue()

        for number, photo in zip(range(OBJECT_PHOTOS), itertools.cycle(self.photos)):
            (path / f"c{number % CLASSES}").mkdir(parents=True, exist_ok=True)
            (path / f"c{number % CLASSES}/{number}.webp").write_bytes(webp(photo))

    def _shards(self, path, suffix):
        """Yields a name, and the key, bytes and label of each of its photos."""
        path.mkdir()
        for shard in range(SHARDS):
            numbers = range(shard * PHOTO_COUNT // SHARDS, (shard + 1) * PHOTO_COUNT // SHARDS)
            photos = ((n, self.photos[n % len(self.photos)].read_bytes()) for n in numbers)
            yield path / f"{shard:05}{suffix}", [(f"{n:09}", own, n % CLASSES) for n, own in photos]

    def tar_files(self, path):
        import webdataset

        for name, samples in self._shards(path, ".tar"):
            with webdataset.TarWriter(str(name)) as writer:
                for key, jpeg, label in samples:
                    writer.write({"__key__": key, "jpg": jpeg, "cls": label})

    def parquet_files(self, path):
        """As `datasets` writes them, in row groups of 100."""
        import datasets

        kinds = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(CLASSES))
        for name, samples in self._shards(path, ".parquet"):
            rows = [{"image": {"bytes": b, "path": f"{k}.jpg"}, "label": n} for k, b, n in samples]
            datasets.Dataset.from_list(rows, kinds).to_parquet(name, 100)

    def object_files(self, path):
        """Photos of 640 pixels with about seven outlined objects each, as COCO and as YOLO."""
        rng, images, annotations = np.random.default_rng(0), [], []
        angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
        for folder in ("images", "labels"):
            (path / folder).mkdir(parents=True)
        for number, photo in zip(range(OBJECT_PHOTOS), itertools.cycle(self.photos)):
            image = Image.open(photo).convert("RGB")
            size = np.array(image.size) * 640 // max(image.size)
            image.resize(size.tolist()).save(path / f"images/{number}.jpg", quality=92)
            width, height = size.tolist()
            images.append(
                {"id": number, "file_name": f"{number}.jpg", "width": width, "height": height}
            )
            rows = []
            for label in rng.integers(0, CLASSES, rng.integers(1, 14)).tolist():
                reach = np.exp(rng.uniform(-3.2, -0.8, 2))
                middle, radii = rng.uniform(reach, 1 - reach), rng.uniform(0.7, 1, (24, 1))
                outline = middle + reach * radii * np.stack([np.cos(angles), np.sin(angles)], 1)
                low, extent = outline.min(0), np.ptp(outline, axis=0)
                rows.append(" ".join(map(str, [label, *(low + extent / 2), *extent])))
                annotations.append({
                    "id": len(annotations), "image_id": number, "category_id": label + 1,
                    "bbox": [*(low * size), *(extent * size)], "iscrowd": 0,
                    "segmentation": [(outline * size).round(2).ravel().tolist()],
                })  # fmt: skip
            (path / f"labels/{number}.txt").write_text("\n".join(rows))
        categories = [{"id": n + 1, "name": f"c{n}"} for n in range(CLASSES)]
        content = {"images": images, "annotations": annotations, "categories": categories}
        (path / "coco.json").write_text(json.dumps(content))

    def objects_packed(self, path):
        self._pack(self.get("object_files") / "coco.json", path)

    def _measured(self, path, count, side, bands, suffix):
        """Yields a name and 12 bits a band: the greys of photos, with a sensor's noise."""
        rng, photos = np.random.default_rng(0), itertools.cycle(self.photos)
        for number in range(count):
            greys = [
                Image.open(next(photos)).convert("F").resize((side, side)) for _ in range(bands)
            ]
            values = np.dstack(greys) * 15 + rng.normal(100, 8, (side, side, bands))
            (path / f"c{number % CLASSES}").mkdir(parents=True, exist_ok=True)
            yield path / f"c{number % CLASSES}/{number}{suffix}", values.clip(0).astype(np.uint16)

    def scan_files(self, path):
        for name, values in self._measured(path, 200, 1024, 1, ".png"):
            Image.fromarray(values[..., 0]).save(name)

    def band_files(self, path):
        for name, values in self._measured(path, 600, 64, 13, ".npy"):
            np.save(name, values)

    def mask_files(self, path):
        """The photos, each with a mask of a few smooth regions."""
        for folder in ("images", "masks"):
            (path / folder).mkdir(parents=True)
        for number, photo in zip(range(OBJECT_PHOTOS), itertools.cycle(self.photos)):
            shutil.copyfile(photo, path / f"images/{number}.jpg")
            grey = Image.open(photo).convert("L")
            mask = grey.resize((12, 12)).resize(grey.size).point(lambda value: value // 48)
            mask.save(path / f"masks/{number}.png", icc_profile=None)

    def scans_packed(self, path):
        self._pack(self.get("scan_files"), path)

    def bands_packed(self, path):
        self._pack(self.get("band_files"), path)

    def masks_packed(self, path):
        self._pack(self.get("mask_files"), path)

    def large_files(self, path):
        """Twelve megapixels, tiled from the photos, so that they have real detail."""
        photos = itertools.cycle(self.photos)
        for number in range(LARGE_COUNT):
            mosaic = Image.new("RGB", (4000, 3000))
            for x, y in itertools.product(range(0, 4000, 500), range(0, 3000, 375)):
                mosaic.paste(Image.open(next(photos)).convert("RGB").resize((500, 375)), (x, y))
            (path / f"c{number % CLASSES}").mkdir(parents=True, exist_ok=True)
            mosaic.save(path / f"c{number % CLASSES}/{number}.jpg", quality=92)

    def _pack(self, source, path, **options):
        tfreel.pack(source, path, **options)
        tfreel.index(path, dali=True)

    def photos_packed(self, path):
        self._pack(self.get("photo_files"), path)

    def many_photos_packed(self, path):
        """So that an epoch on a GPU is more than a few batches."""
        once = tfreel.open(self.get("photos_packed"))
        self._pack(once[np.arange(8 * len(once)) % len(once)], path)

    def large_packed(self, path):
        self._pack(self.get("large_files"), path)

    def squares(self, side, count):
        small = [
            np.array(Image.open(p).convert("RGB").resize((side + 8, side + 8)))
            for p in self.photos[:400]
        ]
        corners = itertools.cycle(itertools.product(range(9), repeat=2))
        crops = (pixels[y : y + side, x : x + side] for y, x in corners for pixels in small)
        return {
            "images": np.array(list(itertools.islice(crops, count))),
            "labels": np.arange(count) % CLASSES,
        }

    def raw32(self, path):
        self._pack(self.squares(32, 200_000), path)

    def raw208(self, path):
        self._pack(self.squares(208, 5000), path)

    def png32(self, path):
        def png(pixels):
            Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
            return file.getvalue()

        arrays = self.squares(32, 50_000)
        self._pack(
            ({"image": png(p), "label": n} for p, n in zip(*arrays.values(), strict=True)), path
        )
