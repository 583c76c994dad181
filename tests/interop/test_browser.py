"""The viewer in a real Chromium."""

import contextlib
import re
import shutil
import threading

import numpy as np
import pytest
from support import encoded, flip_bit, picture, write_records

import tfreel
from tfreel._viewer.browser import Browser
from tfreel._viewer.server import listen

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def chromium():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--no-sandbox"]
        )


@pytest.fixture
def view(chromium):
    """Opens data in a page, which must raise no error and ask nothing of any other server."""
    errors = []
    with contextlib.ExitStack() as stack:

        def open_page(data, query=""):
            server = stack.enter_context(listen(Browser(data, None, None), 0))
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            stack.callback(server.shutdown)
            page = stack.enter_context(chromium.new_page(viewport={"width": 1200, "height": 800}))
            own = f"http://127.0.0.1:{server.server_port}/"
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda asked: asked.url.startswith(own) or errors.append(asked.url))
            page.goto(own + query)
            return page

        yield open_page
    assert errors == []


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """Record 1 is damaged, and the last repeats the first."""
    root, names = tmp_path_factory.mktemp("pets"), ["cat", "dog", MARKUP]
    for split, numbers in {"train": range(90), "val": range(90, 100)}.items():
        records = [
            {
                "image": picture(n % 99),
                "label": n % 3,
                "class_name": names[n % 3],
                "filename": f"{n:03}.png",
            }
            for n in numbers
        ]
        write_records(root / f"{split}.tfrecord", records)
    flip_bit(root / "train.tfrecord", (root / "train.tfrecord").stat().st_size // 60)
    return root


def expect_first(page, index):
    expect(page.locator("#at-0")).to_have_attribute("data-index", str(index))


def expect_drawn(image):
    expect(image).not_to_have_js_property("naturalWidth", 0)


def test_the_grid_shows_pictures_damage_and_names_as_text(view, pets):
    page = view(pets)
    expect_drawn(page.locator("#at-0 img"))
    expect(page.locator("#at-1.damaged")).to_contain_text("damaged")
    expect(page.locator("#at-2 .caption")).to_have_text(MARKUP)
    assert page.locator(".tile").count() < 40


def test_filters_live_in_the_address(view, pets):
    page = view(pets)
    page.select_option("#split", "val")
    page.fill("#class", "dog")
    page.press("#class", "Enter")
    expect(page.locator("#count")).to_have_text("3 records")
    page.reload()
    expect_first(page, 91)
    page.fill("#search", "094")
    page.press("#search", "Enter")
    expect(page.locator("#count")).to_have_text("1 record")
    page.go_back()
    expect(page.locator("#count")).to_have_text("3 records")
    page.fill("#class", "horse")
    page.press("#class", "Enter")
    expect(page.locator("#count")).to_have_text("0 records")


def test_a_shuffle_is_kept_by_its_address(view, pets):
    page = view(pets, "?seed=7")
    expect_first(page, Browser(pets, None, None).page("", "", "", 7, 0, 1)["items"][0]["index"])
    page.keyboard.press("s")
    expect_first(page, 0)
    page.keyboard.press("s")
    expect(page).to_have_url(re.compile(r"seed=\d+"))


def test_the_keyboard_opens_steps_closes_and_jumps(view, pets):
    page = view(pets)
    title, keys = page.locator("#record-title"), page.keyboard
    expect_first(page, 0)
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        keys.press(key)
    expect(title).to_have_text(f"Record 2 · {MARKUP} · 002.png")
    expect_drawn(page.locator("#record img"))
    expect(page.locator("#record dd").last).to_have_text("2")
    keys.press("ArrowLeft")
    expect(page.locator("#record .warning")).to_contain_text("checksum")
    keys.press("Escape")
    expect(page.locator("#record")).to_be_hidden()
    keys.type("g77\n")
    expect(title).to_contain_text("Record 77")
    keys.press("Escape")
    expect(page.locator("#record")).to_be_hidden()
    expect(page.locator("#at-77")).to_be_in_viewport()
    keys.type("g100\n")
    expect(page.locator("#message")).to_contain_text("from 0 to 99")


def test_the_overview_has_charts_and_the_audit(view, pets):
    page = view(pets, "?view=overview")
    expect(page.locator(".bars .line")).to_have_text(["cat", MARKUP, "dog"])
    expect(page.locator("svg circle")).to_have_count(1)
    expect(page.get_by_text("Leaks between splits: 1")).to_be_visible()
    expect(page.locator(".group .caption")).to_have_text(["train · cat", "val · cat"])
    page.locator(".group button").last.click()
    expect(page.locator("#record-title")).to_contain_text("Record 99")


def test_the_shape_picker_redraws_and_explains_a_misfit(view, tmp_path):
    records = [{"img_raw": picture(n, 24, 48).tobytes()} for n in range(8)]
    page = view(write_records(tmp_path / "raw.tfrecord", records))
    expect(page.locator("#shape")).to_have_value("24,48,3")
    expect(page.locator("#at-0 img")).to_have_js_property("naturalHeight", 112)
    page.fill("#shape", "48,24,3")
    page.press("#shape", "Enter")
    expect(page.locator("#at-0 img")).to_have_js_property("naturalWidth", 112)
    page.fill("#shape", "5,5,3")
    page.press("#shape", "Enter")
    expect(page.locator("#message")).to_contain_text("do not fit")


def test_an_image_that_cannot_be_decoded_is_a_marked_tile(view, tmp_path):
    image = encoded(picture(), "JPEG")
    page = view(write_records(tmp_path / "a.tfrecord", [{"image": image}, {"image": image[:-200]}]))
    expect(page.locator("#at-1.damaged")).to_contain_text("cannot be drawn")
    page.click("#at-1")
    expect(page.locator("#record .warning")).to_contain_text("record 1")


def test_a_million_pictures_load_only_what_is_on_screen(view, tmp_path):
    with tfreel.Writer(tmp_path / "many.tfrecord") as writer:
        writer.write_batch({"image": [encoded(picture(0, 2, 2))] * 1_000_000})
    page = view(tmp_path)
    expect(page.locator("#count")).to_have_text("1,000,000 records")
    page.keyboard.press("End")
    expect(page.locator("#at-999999 img")).to_be_in_viewport()
    expect(page.locator("#at-999999 img")).not_to_have_js_property("naturalWidth", 0)
    assert page.locator("#window img").count() < 120


def test_a_million_records_without_images_scroll_as_a_table(view, tmp_path):
    with tfreel.Writer(tmp_path / "many.tfrecord") as writer:
        writer.write_batch({"double": 2 * np.arange(1_000_000)})
    page = view(tmp_path)
    expect(page.locator("#count")).to_have_text("1,000,000 records")
    page.keyboard.press("End")
    expect(page.locator("#at-999999 span")).to_have_text(["999999", "1999998"])
    expect(page.locator("#at-999999")).to_be_in_viewport(ratio=0.9)
    page.evaluate("scroller.scrollTop = (scroller.scrollHeight - scroller.clientHeight) / 2")
    expect(page.locator("#at-500000")).to_contain_text("1000000")
    expect(page).to_have_url(re.compile(r"at=4999\d\d"))
    page.reload()
    expect(page.locator("#at-500000")).to_be_in_viewport()
    assert page.locator("#window .row").count() < 40
