"""Text files of captions beside images."""

from support import save


def test_captions_beside_images_keep_their_classes(pack, images):
    root = images("cat/1.png", "dog/1.png", "dog/2.png")
    save(root / "cat/1.txt", "\ufeff一只猫\r\n")
    save(root / "dog/1.txt", "1girl, dog")
    packed = pack(root)
    assert packed.column("caption") == {
        "cat/1.png": "一只猫",
        "dog/1.png": "1girl, dog",
        "dog/2.png": "",
    }
    assert packed.labels["dog/2.png"] == "dog"
    assert "such as dog/2.png" in packed.notes
