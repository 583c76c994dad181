"""The viewer's answers, asked for without a socket."""

import contextlib
import http.client
import io
import json
import threading
import time
from wsgiref.util import setup_testing_defaults

import numpy as np
import pytest
from PIL import Image
from support import encoded, flip_bit, picture, write_records

import tfreel
from tfreel._viewer.browser import Browser
from tfreel._viewer.server import listen, make_app


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    root = tmp_path_factory.mktemp("viewed")
    for split, numbers in {"train": range(8), "val": range(8, 12)}.items():
        records = [
            {"image": encoded(picture(n)), "label": n % 2, "filename": f"Pic{n}.png", "id": 2**60}
            for n in numbers
        ]
        write_records(root / f"{split}.tfrecord", records)
    flip_bit(root / "val.tfrecord", -10)
    return make_app(Browser(root, None, None))


def get(app, address, host="127.0.0.1:8000"):
    path, _, query = address.partition("?")
    request, statuses = {"PATH_INFO": path, "QUERY_STRING": query, "HTTP_HOST": host}, []
    setup_testing_defaults(request)
    body = b"".join(app(request, lambda status, *_: statuses.append(int(status[:3]))))
    return statuses[0], body


def indices(app, query):
    return [item["index"] for item in json.loads(get(app, f"/api/records?{query}")[1])["items"]]


def test_filters_combine(app):
    assert indices(app, "split=val") == [8, 9, 10, 11]
    assert indices(app, "split=val&class=0") == [8, 10]
    assert indices(app, "name=pic1") == [1, 10]
    assert indices(app, "name=pic1&class=1") == [1]
    assert indices(app, "class=horse") == indices(app, "offset=12") == []


def test_pages_of_a_shuffle_hold_each_record_once(app):
    shuffled = indices(app, "seed=5&limit=7") + indices(app, "seed=5&offset=7")
    assert shuffled != sorted(shuffled) == list(range(12))


def test_a_record_has_every_field_and_its_picture(app):
    fields = json.loads(get(app, "/api/records/3")[1])["fields"]
    values = {field["key"]: field["value"] for field in fields}
    assert (values["filename"], values["label"], values["id"]) == ("Pic3.png", 1, str(2**60))
    assert Image.open(io.BytesIO(get(app, "/api/pictures/3?size=64")[1])).size == (64, 48)


def test_a_damaged_record_says_so(app):
    assert "checksum" in json.loads(get(app, "/api/records/11")[1])["fault"]
    assert get(app, "/api/pictures/11")[0] == 422


@pytest.mark.parametrize(
    "address",
    ["records/12", "records/-1", "records?limit=501", "records?split=x", "pictures/0?size=1e9"],
)
def test_a_wrong_request_is_refused(app, address):
    assert get(app, f"/api/{address}")[0] == 400


@pytest.mark.parametrize("host", ["other.test", "127.0.0.1.other.test", "localhost@other.test", ""])
def test_a_foreign_host_is_refused(app, host):
    assert {get(app, path, host)[0] for path in ("/", "/api/info", "/api/pictures/0")} == {403}


def test_only_the_page_is_served(app):
    assert [get(app, path)[0] for path in ("/app.js", "/../server.py", "/..")] == [200, 404, 404]


def test_the_overview_and_the_audit_use_the_picked_shape(tmp_path):
    records = [{"img_raw": picture(n, 12, 12).tobytes(), "label": n} for n in range(4)]
    app = make_app(Browser(write_records(tmp_path / "raw.tfrecord", records), None, None))

    def audited_channels(query):
        while (audit := json.loads(get(app, f"/api/audit?{query}")[1]))["state"] == "running":
            time.sleep(0.01)
        return audit["normalize"].partition("std")[0].count(",")

    assert (audited_channels(""), audited_channels("shape=18,24,1")) == (3, 1)
    assert json.loads(get(app, "/api/overview?shape=18,24,1")[1])["images"]["sizes"][0] == [18, 24]
    assert get(app, "/api/audit?shape=5,5,3")[0] == 400


def test_only_the_printed_address_is_answered(tmp_path):
    tfreel.pack([{"image": np.zeros((4, 4, 3), np.uint8)}], tmp_path / "set")
    with listen(Browser(tmp_path / "set", None, None), 0) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

        def status(url):
            connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
            connection.request("GET", url.partition(str(server.server_port))[2] or url)
            with contextlib.closing(connection):
                return connection.getresponse().status

        once = server.launch_url()
        asked = [server.url + "api/pictures/0", "/api/pictures/0", "/", once, once]
        assert list(map(status, asked)) == [200, 403, 403, 303, 403]
        server.shutdown()
