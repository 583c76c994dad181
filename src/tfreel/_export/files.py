"""Files under names that users chose, which stay inside the folder and are valid on any system."""

import contextlib
import posixpath
import re
import unicodedata
from typing import BinaryIO

from tfreel._export.folder import ExportFolder
from tfreel._images.probe import format_of, has_image_extension
from tfreel._storage import Local

_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"|?*\ud800-\udfff]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))", re.IGNORECASE)
_EXTENSIONS = {
    "jpeg": (".jpg", ".jpeg"),
    "tiff": (".tif", ".tiff"),
    "heif": (".heic", ".heif"),
    "jpeg2000": (".jp2",),
}
_LONGEST_PART, _DEEPEST = 120, 6


def safe_name(name: str) -> str:
    """For one file or folder."""
    name = _UNSAFE.sub("_", name.encode(errors="replace")[-_LONGEST_PART:].decode(errors="ignore"))
    return "_" + name if _DEVICE.match(name) else re.sub(r"[/\\]", "_", name) or "_"


def suffixes_of(image: bytes) -> tuple[str, ...]:
    kind = format_of(image) or "png"
    return _EXTENSIONS.get(kind, (f".{kind}",))


class Files:
    def __init__(self, destination: ExportFolder) -> None:
        self.root, self._destination = destination.root, destination
        self._taken: dict[str, int] = {}

    def unique(self, stem: str, suffix: str = "") -> str:
        """A stem that makes a new path, also where case and the form of accents do not count."""
        own = stem
        while (key := unicodedata.normalize("NFC", own + suffix).casefold()) in self._taken:
            self._taken[key] += 1
            own = f"{stem}~{self._taken[key]}"
        self._taken[key] = 1
        return own

    def write(self, path: str, content: bytes | str) -> None:
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        with self.writing(path) as file:
            file.write(data)

    def writing(self, path: str) -> contextlib.AbstractContextManager[BinaryIO]:
        if not isinstance(target := self._destination.place_for(path), Local):
            return target.writing()
        target.path.parent.mkdir(parents=True, exist_ok=True)
        return target.path.open("xb")

    def write_image(self, folder: str, name: str, data: bytes, *, has_twin: bool = False) -> str:
        """Returns the path within `folder`. If a text file is its twin, its stem is new too."""
        parts = [safe_name(part) for part in re.split(r"[/\\]", name) if part.strip(". ")]
        parts = parts[-_DEEPEST:] or ["image"]
        # Only files have an image's extension, so a file never takes a folder's name.
        parts[:-1] = [
            f"{part}_"
            if has_image_extension(part) or (has_twin and part.endswith(".txt"))
            else part
            for part in parts[:-1]
        ]
        stem, suffix = posixpath.splitext("/".join(parts))
        if suffix.lower() not in (fitting := suffixes_of(data)):
            stem, suffix = stem + suffix, fitting[0]
        path = self.unique(f"{folder}/{stem}", ".txt" if has_twin else suffix) + suffix
        self.write(path, data)
        return path.removeprefix(f"{folder}/")

    def write_images(self, split: str, name: str, contents: dict[str, bytes]) -> dict[str, str]:
        """Writes each column into a folder of its own. Returns their paths, from the root."""
        paths = {}
        for column, content in contents.items():
            folder = {"image": "images", "mask": "masks"}.get(column, f"images/{safe_name(column)}")
            paths[column] = (
                f"{folder}/{split}/{self.write_image(f'{folder}/{split}', name, content)}"
            )
        return paths
