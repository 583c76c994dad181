"""Conditions, sorting, charts and joined tables."""

import contextlib
import json
import urllib.request

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import class_folders, picture

import tfreel
from tfreel._viewer.browser import Browser, Query
from tfreel._viewer.expression import ExpressionError
from tfreel._viewer.joined_table import Join

COLUMNS = {
    "prediction": [0, 0, 2, 1, None, 2],
    "loss": np.array([0.1, 3, 0.2, 2.5, np.nan, 0.3], np.float32),
    "top guess": ["cat", "cat", "owl", "dog", "dog", None],
    "a/b": [1, 2, 3, 4, 5, 6],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rows = [
        {"image": picture(n), "label": ["cat", "dog", "owl"][n % 3], "filename": f"猫/{n}.png"}
        for n in range(6)
    ]
    tfreel.pack(rows, folder := tmp_path_factory.mktemp("viewed") / "set", shuffle=False)
    return folder


@pytest.fixture(scope="module")
def browser(folder):
    return Browser(tfreel.open(folder).with_columns(**COLUMNS), None, None)


def found(browser, where="", sort=""):
    return list(map(int, browser.matching(Query(where=where, sort=sort))))


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("prediction != label and loss > 2", [1, 3]),
        ("prediction != label", [1, 3]),
        ('prediction == "owl" or label == 0', [0, 2, 3, 5]),
        ("`top guess` != label", [1, 3]),
        ("prediction is None", [4]),
        ("not loss > 0.2", [0, 2, 4]),
        ("loss == 0.1", [0]),
        ("0.2 <= loss < 3", [2, 3, 5]),
        ("a/b % 2 == 0 and abs(-loss) * 2 > 1", [1, 3]),
        ("label not in ['cat', 'dog']", [2, 5]),
        ("'猫/4' in filename", [4]),
        ("  len(filename) == 7 and loss == None ", [4]),
    ],
)
def test_a_condition_selects(browser, where, expected):
    assert found(browser, where) == expected


@pytest.mark.parametrize(
    ("where", "marked", "message"),
    [
        ("'猫' in filename and los > 2", "los", "Did you mean 'loss'"),
        ("label = 1", "=", "=="),
        ("loss > 1 && label == 1", "&", "and"),
        ("label == cat", "cat", "in quotes"),
        ("label == 'cta'", "'cta'", "Did you mean 'cat'"),
        ("loss > 'high'", "'high'", "is text"),
        ("loss >", ">", "breaks off"),
        ("filename", "filename", "no condition"),
        ("image == 1", "image", "neither a number nor text"),
        ("print(loss)", "print(loss)", "nothing else"),
        ("loss.real > 1", "loss.real", "nothing else"),
    ],
)
def test_a_mistake_is_pointed_at(browser, where, marked, message):
    with pytest.raises(ExpressionError, match=message) as caught:
        found(browser, where)
    assert where[caught.value.start : caught.value.end] == marked


WORDS = "loss label filename prediction `top guess` 1 9e99 99999999999999999999 'cat' None True"
WORDS += " ( ) [ ] , == < != in not and or - / % len abs is"


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=6))
def test_any_words_give_records_or_a_message(browser, words):
    with contextlib.suppress(ExpressionError):
        assert set(found(browser, " ".join(words))) <= set(range(6))


def test_sorting_puts_gaps_last(browser):
    assert found(browser, sort="-loss") == [1, 3, 5, 2, 0, 4]
    assert found(browser, "label != 'cat'", "top guess") == [1, 4, 2, 5]


def test_tiles_show_classes_by_name(browser):
    item = browser.page(Query(), ["prediction", "loss", "a/b"], 0, 3, 1)["items"][0]
    assert item["shown"] == ["dog", "2.5", "4"]
    assert [field["key"] for field in browser.record(3)["fields"]][:2] == ["a/b", "loss"]


def test_every_bar_and_cell_selects_what_it_counts(tmp_path):
    rng, count = np.random.default_rng(0), 300
    tfreel.pack(
        [{"image": picture(0, 4, 4), "label": "abc"[n % 3]} for n in range(count)], tmp_path / "set"
    )
    data = tfreel.open(tmp_path / "set").with_columns(
        prediction=rng.integers(0, 3, count),
        tenths=(rng.integers(-40, 40, count) / 10).astype(np.float32),
        few=(rng.integers(0, 3, count) / 10).astype(np.float32),
        tiny=rng.random(count) * 1e-9,
        half=rng.random(count).astype(np.float16),
        whole=rng.integers(0, 10**6, count),
        truth=rng.random(count) < 0.3,
        **{"it's": [None if n % 5 else "a\"b'c" for n in range(count)]},
    )
    browser = Browser(data, None, None)
    charts = json.loads(json.dumps(browser.charts(Query(), ["", ""])))
    assert len(charts["histograms"]) == 9
    for chart in charts["histograms"]:
        bars = chart["bars"] + ([chart["missing"]] if chart["missing"] else [])
        assert [len(found(browser, where)) for _, _, where in bars] == [bar[1] for bar in bars]
        assert sum(bar[1] for bar in bars) == count
    rows, across = charts["matrix"]["conditions"]
    counted = [[len(found(browser, f"{a} and {b}")) for b in across] for a in rows]
    assert counted == charts["matrix"]["counts"]


def test_lists_of_classes_are_searched_and_counted(tmp_path):
    rows = [{"image": picture(0), "label": tags} for tags in (["a"], ["a", "b"], ["b"])]
    tfreel.pack(rows, tmp_path / "set", shuffle=False)
    browser = Browser(tmp_path / "set", None, None)
    assert found(browser, "'b' in label") == [1, 2]
    assert found(browser, "len(label) > 1") == [1]
    assert [bar[1] for bar in browser.charts(Query(), ["", ""])["histograms"][0]["bars"]] == [2, 2]


@pytest.mark.parametrize(
    "content",
    [
        b",file,prediction,loss,wrong,label\n0,3.png,dog,2.5,True,x\n1,0.png,cat,0.125,False,y\n",
        "prediction;loss;file;wrong\r\ndog;2,5;C:\\猫\\3.png;TRUE\r\ncat;0,125;0;FALSE\r\n".encode(
            "utf-16"
        ),
        None,
    ],
)
def test_a_table_is_joined_by_file_name(folder, tmp_path, content):
    file = tmp_path / "scores"
    columns = {
        "loss": [2.5, 0.125],
        "path": ["3.png", "0.png"],
        "prediction": [1, 0],
        "wrong": [True, False],
    }
    file.write_bytes(content) if content else pq.write_table(pa.table(columns), file)
    browser = Browser(folder, None, None, join=Join(file))
    assert found(browser, "prediction != label and loss > 2 and wrong") == [3]
    assert found(browser, "loss == 0.125") == [0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,loss\nx.png,1\n", "such as 猫/0.png"),
        ("file,loss\n0.png,1\n0.png,2\n", "lines 2 and 3"),
        ("0.png,1\n1.png,2\n", "names its columns"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(folder, tmp_path, content, message):
    (tmp_path / "scores.csv").write_text(content, "utf-8")
    with pytest.raises(tfreel.UsageError, match=message):
        Browser(folder, None, None, join=Join(tmp_path / "scores.csv"))


def test_view_serves_until_it_is_closed(folder):
    data = tfreel.open(folder).with_columns(**COLUMNS)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with tfreel.view(data, where="loss > 2", sort="-loss") as viewer:
        address = viewer.url.replace("?", "api/records?")
        assert [item["index"] for item in json.load(direct.open(address))["items"]] == [1, 3]
        assert viewer.url.replace("&", "&amp;") in viewer._repr_html_()
    with pytest.raises(OSError, match=r"refused|10061"):
        direct.open(address)
    with pytest.raises(tfreel.UsageError, match=r"los > 2\n  \^\^\^$"):
        tfreel.view(data, where="los > 2")


def test_numbers_with_gaps_compare_as_they_were_typed(folder):
    weights = [np.float32(4.6), None, *np.ones(4, np.float32)]
    data = tfreel.open(folder).with_columns(weight=weights, prediction=[2, np.nan, 0, 0, 0, 0.0])
    browser = Browser(data, None, None)
    assert found(browser, "weight == 4.6") == found(browser, "prediction == 'owl'") == [0]


def test_negative_numbers_are_no_classes(folder):
    data = tfreel.open(folder).with_columns(target_angle=[-90, -45, 0, 0, 0, 1])
    assert found(Browser(data, None, None), "target_angle < 0") == [0, 1]


@pytest.mark.parametrize("cells", ["123", "012"])
def test_classes_that_are_called_by_numbers_are_joined_by_name_or_number(tmp_path, cells):
    root = class_folders(tmp_path / "digits", "123", each=1)
    rows = "".join(f"{name}/0.png,{cell}\n" for name, cell in zip("123", cells, strict=True))
    (file := tmp_path / "scores.csv").write_text("file,prediction\n" + rows)
    assert found(Browser(root, None, None, join=Join(file)), "prediction == label") == [0, 1, 2]
