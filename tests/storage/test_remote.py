import sys

import pytest

import tfreel
from tfreel._storage import locate


@pytest.mark.parametrize(("scheme", "extra"), [("s3", "s3"), ("gs", "gcs"), ("https", "http")])
def test_a_missing_extra_says_how_to_install_it(monkeypatch, scheme, extra):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(tfreel.UsageError, match=rf'pip install "\.\[{extra}\]"'):
        tfreel.open(f"{scheme}://127.0.0.1/set")


def test_a_shown_address_holds_no_secret():
    shard = locate("https://me:secret@127.0.0.1/set?signature=secret") / "a b.tfrecord"
    assert str(shard) == repr(shard) == "https://127.0.0.1/set/a%20b.tfrecord"
    assert (shard.name, shard.url.endswith("?signature=secret")) == ("a b.tfrecord", True)


@pytest.mark.parametrize(("scheme", "package"), [("hf", "huggingface_hub"), ("az", "adlfs")])
def test_other_stores_name_their_package_and_are_only_read(monkeypatch, scheme, package):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(tfreel.UsageError, match=f"pip install {package}"):
        tfreel.open(f"{scheme}://a/set")
    with pytest.raises(tfreel.UsageError, match="cannot be written safely"):
        locate(f"{scheme}://a/set").check_writable()
