"""The viewer in a real Chromium."""

import contextlib
import io
import re
import shlex
import shutil
import threading

import numpy as np
import pytest
from painted import painted_scenes
from PIL import Image
from support import class_folders, encoded, flip_bit, picture, run_cli, save, write_records

import tfreel
from tfreel._viewer.browser import Browser, Query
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

        def open_page(data, query="", split=None):
            server = stack.enter_context(listen(Browser(data, split, None), 0))
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            stack.callback(server.shutdown)
            page = stack.enter_context(chromium.new_page(viewport={"width": 1200, "height": 800}))
            own = server.url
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
    expect_first(page, Browser(pets, None, None).page(Query(), [], 7, 0, 1)["items"][0]["index"])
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
    expect(page.locator("#record dd").first).to_have_text("2")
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
    page.locator(".group button:not(.mark)").last.click()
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


def pack_as_shown(page, folder):
    """Saves the marks, and runs the page's command word for word."""
    with page.expect_download() as saving:
        page.click("#marks-save")
    saving.value.save_as(folder / saving.value.suggested_filename)
    program, *arguments = shlex.split(page.inner_text("#marks-command"))
    result = run_cli(*arguments, cwd=folder)
    assert (program, result.returncode) == ("tfreel", 0), result.stderr
    assert "unreadable" not in result.stdout
    return tfreel.open(folder / "DEST", split="all")


def mark_tile(page, position):
    page.hover(f"#at-{position}")
    page.click(f"#at-{position} .mark")


def test_marked_records_are_left_out_by_the_command_on_the_page(view, pets, tmp_path):
    page = view(pets)
    expect(page.locator("#marks")).to_be_hidden()
    expect_first(page, 0)
    page.keyboard.press("x")
    for position in (1, 3, 4, 4):  # the first is damaged, and the last is unmarked again
        mark_tile(page, position)
    page.fill("#jump", "95")
    page.press("#jump", "Enter")
    page.click("#record .mark")
    expect(page.locator("#record .mark")).to_have_attribute("aria-pressed", "true")
    page.goto(page.url.partition("?")[0])
    expect(page.locator("#marks-count")).to_have_text("4 marked")
    expect(page.locator(".tile.marked")).to_have_count(3)
    kept = pack_as_shown(page, tmp_path).column("filename")
    assert sorted(kept) == [f"{n:03}.png" for n in range(100) if n not in (0, 1, 3, 95)]
    page.on("dialog", lambda question: question.accept())
    page.click("#marks-clear")
    expect(page.locator(".marked")).to_have_count(0)


def test_whole_findings_are_marked_in_a_folder_that_was_never_packed(view, tmp_path):
    root = class_folders(tmp_path / "it's my photos", height=96, width=128)
    for n in range(2):
        save(root / f"cat/small{n}.png", picture(n, 48, 64))
    save(root / "dog/blank.png", np.zeros((96, 128, 3), np.uint8))
    save(root / "ant/cut.jpg", encoded(picture(), "JPEG")[:300])
    page = view(root)
    expect(page.locator("#at-0.damaged")).to_be_visible()
    mark_tile(page, 0)
    page.click("#tab-overview")
    findings = page.locator(".finding")
    expect(findings).to_have_text(["Mark all but the best copy of each (2)", "Mark all (1)"])
    for finding in (findings.first, findings.last, findings.last):
        finding.click()
    expect(findings).to_have_text(["Unmark (2)", "Mark all (1)"])
    findings.last.click()
    expect(page.locator(".member.marked")).to_have_count(3)
    kept = pack_as_shown(page, tmp_path).column("filename")
    assert sorted(kept) == [f"{name}/{n}.png" for name in ("cat", "dog") for n in range(3)]


def test_a_mark_in_one_split_spares_its_namesakes_and_the_other_splits(view, tmp_path):
    for split, numbers in {"train": range(2), "val": range(2, 6)}.items():
        records = [{"image": encoded(picture(n)), "filename": "a.png", "n": n} for n in numbers]
        write_records(tmp_path / f"set/{split}.tfrecord", records)
    page = view(tmp_path / "set", split="val")
    mark_tile(page, 2)
    assert sorted(pack_as_shown(page, tmp_path).column("n")) == [0, 1, 2, 3, 5]


def test_captions_are_shown_as_text_and_searched(view, tmp_path):
    texts = ["A Dog on a sofa.", f"A cat {MARKUP} &amp;\nits dish.", "一只猫 and a dog"]
    samples = ({"image": encoded(picture(n)), "caption": text} for n, text in enumerate(texts))
    tfreel.pack(samples, tmp_path, shuffle=False)
    page = view(tmp_path)
    expect(page.locator(".tile .sentence")).to_have_text(texts)
    expect(page.locator("#overlays")).to_be_hidden()
    for words, count, first in (("DOG", 2, 0), ("猫", 1, 2), ("<img src", 1, 1)):
        page.fill("#search", words)
        page.press("#search", "Enter")
        expect_first(page, first)
        expect(page.locator(".tile")).to_have_count(count)
    page.click("#at-0")
    expect(page.locator("#record-caption")).to_have_js_property("textContent", texts[1])
    expect(page.locator("img")).to_have_count(2)  # the tile's and the record's


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """The objects are not painted, so whatever is not grey is an overlay."""
    root = tmp_path_factory.mktemp("scenes")
    grey = ({**s, "image": np.full_like(s["image"], 128)} for s in painted_scenes(4))
    tfreel.pack(grey, root, shuffle=False)
    return root


def shown(image):
    """The pixels of an <img>, as the browser has decoded them."""
    copy = """async (image) => {
        await image.decode();
        const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight);
        canvas.getContext("2d").drawImage(image, 0, 0);
        return [...new Uint8Array(await (await canvas.convertToBlob()).arrayBuffer())];
    }"""
    return np.array(Image.open(io.BytesIO(bytes(image.evaluate(copy)))).convert("RGB"), int)


def test_boxes_masks_and_points_are_drawn_until_they_are_switched_off(view, scenes):
    page, sample = view(scenes, "?record=0"), tfreel.open(scenes)[0]
    image = page.locator("#record img")
    pixels = shown(image)

    def colour(x, y):
        scale = len(pixels) / len(sample["image"])
        return pixels[int(y * scale), int(x * scale)]

    def differ(first, second):
        return np.abs(first - second).max() > 30

    tints = []
    for (x0, y0, x1, y1), points in zip(sample["boxes"], sample["keypoints"], strict=True):
        tints.append(colour(x0 + 3, y1 - 3))
        assert differ(tints[-1], 128)
        assert not differ(colour(x1 - 3, y0 + 6), 128)  # in the box, but not in the mask
        assert differ(colour(x1 - 0.1, y0 + 6), 128)
        assert all(differ(colour(x, y), tints[-1]) for x, y, _ in points)
    assert differ(*tints)
    page.get_by_role("dialog").get_by_text("Overlays").click()
    expect(image).to_have_attribute("src", re.compile("plain=1"))
    assert not differ(shown(image), 128)
    page.click("#close")
    assert not differ(shown(page.locator("#at-1 img")), 128)
    page.keyboard.press("v")
    expect(page.locator("#at-1 img")).to_have_attribute("src", re.compile("plain=$"))
    assert differ(shown(page.locator("#at-1 img")), 128)


def test_a_picture_is_zoomed_at_the_pointer_and_dragged(view, scenes):
    page = view(scenes, "?record=0")
    image = page.locator("#record img")
    expect_drawn(image)
    whole = image.bounding_box()

    def place():
        box = image.bounding_box()
        found = box["x"] - whole["x"], box["y"] - whole["y"], box["width"] / whole["width"]
        return pytest.approx(found, rel=0.02)

    page.mouse.dblclick(whole["x"] + 100, whole["y"] + 200)
    assert place() == (-200, -400, 3)
    page.mouse.down()
    page.mouse.move(whole["x"] + 150, whole["y"] + 170)
    page.mouse.up()
    assert place() == (-150, -430, 3)
    page.keyboard.press("-")
    expect(image).to_have_js_property("naturalWidth", 2048)
    before = place().expected
    page.keyboard.press("v")
    expect(image).to_have_attribute("src", re.compile("plain=1"))
    assert place() == before
    page.keyboard.press("ArrowRight")
    expect(page.locator("#record-title")).to_contain_text("Record 1")
    assert place() == (0, 0, 1)
    page.mouse.wheel(0, -100)
    expect(page.locator("#record .zoomed")).to_be_visible()


def test_the_chart_of_box_sizes(view, tmp_path):
    boxes = [[0, 0, 20, 10], [5, 5, 25, 15], [0, 0, 40, 80], [0, 0, 160, 100]]
    sample = {"image": picture(0, 120, 200), "boxes": boxes, "box_labels": ["cat"] * 4}
    tfreel.pack([sample], tmp_path)
    chart = view(tmp_path, "?view=overview").locator("section", has_text="Box sizes")
    expect(chart).to_contain_text("2 small, 1 medium, 1 large")
    expect(chart.locator("circle title")).to_have_text(["10x20: 2", "80x40: 1", "100x160: 1"])
    small, tall, wide = (dot.bounding_box() for dot in chart.locator("circle").all())
    assert small["x"] < tall["x"] < wide["x"]
    assert small["y"] > tall["y"] > wide["y"]


@pytest.fixture
def scored(pets):
    data = tfreel.open(pets, split="val")
    guesses = data.column("label")
    guesses[[2, 5]] = 0, 1
    return data.with_columns(prediction=guesses, loss=np.arange(10) / 4)


def test_mistakes_are_filtered_sorted_and_shown_under_the_tiles(view, scored):
    page = view(scored)
    page.fill("#where", "prediction != label and los > 0")
    page.press("#where", "Enter")
    expect(page.locator("#mistake mark")).to_have_text("los")
    page.fill("#where", "prediction != label")
    page.press("#where", "Enter")
    page.select_option("#sort", "loss")
    page.reload()
    expect_first(page, 5)
    expect(page.locator("#count")).to_have_text("2 records")
    expect(page.locator("#at-0 .shown")).to_have_text(["predictiondog", "loss1.25"])
    page.click("#direction")
    page.click("#show summary")
    page.uncheck("#show input[value=prediction]")
    page.reload()
    expect(page.locator("#at-0 .shown")).to_have_text(["loss0.5"])


def test_a_cell_and_a_bar_show_their_records(view, scored):
    page = view(scored, "?view=overview")
    expect(page.locator("#matrix th[scope=row]").last).to_have_text(MARKUP)
    page.get_by_label(f"label {MARKUP}, prediction dog: 1").click()
    expect(page.locator("#count")).to_have_text("1 record")
    expect_first(page, 5)
    page.go_back()
    page.click("[data-column=loss] button >> nth=-1")
    expect_first(page, 9)


def test_a_new_label_is_applied_with_the_marks(view, pets, tmp_path):
    page = view(pets, "?record=3")
    expect(page.locator("#relabel")).to_be_visible()
    page.keyboard.press("l")
    page.keyboard.type("d\n")
    expect(page.locator("#relabel")).to_have_value("dog")
    page.keyboard.press("Escape")
    mark_tile(page, 1)
    page.reload()
    expect(page.locator("#at-3 .new-label")).to_have_text("→ dog")
    expect(page.locator("#marks-count")).to_have_text("1 marked, 1 relabelled")
    mended = pack_as_shown(page, tmp_path)
    (sample,) = mended[mended.column("filename") == "003.png"]
    assert (len(mended), sample["label"], sample["class_name"]) == (99, 1, "dog")


def test_it_works_inside_a_notebooks_page(chromium, scored):
    with tfreel.view(scored, where="loss > 2") as viewer, chromium.new_page() as page:
        page.set_content(viewer._repr_html_())
        expect(page.frame_locator("iframe").locator("#count")).to_have_text("1 record")
