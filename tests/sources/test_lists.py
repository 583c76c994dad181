import json

import numpy as np
import pytest
from support import picture, python_calls, save

import tfreel

CLEAN = "image,label,weight,code\nin/a b.png,猫,0.5,007\nin/c.png,狗,1234.5,12\n"
SEMICOLONS = CLEAN.replace(",", ";")
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "excel": ("\ufeff" + CLEAN.replace("/", "\\") + ",,,\n\n").replace("\n", "\r\n"),
    "utf-16": CLEAN.encode("utf-16"),
    "title": "My pets,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".5", ",5"),
    "thousands points": SEMICOLONS.replace(".5", ",5").replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands spaces": CLEAN.replace("1234", "1\u00a0234"),
    "full-width digits": CLEAN.replace("0.5", "０．５"),
    "padding": CLEAN.replace(",", " , "),
    "units and totals": CLEAN.replace("code\n", "code\n-,-,kg,-\n") + "Total,,1235,\n",
    "another machine": CLEAN.replace("in/", "C:\\Users\\me\\in\\"),
    "another extension": CLEAN.replace(".png", ".JPG"),
    "json lines": '{"image": "in/a b.png", "label": " 猫", "weight": 0.5, "code": "007"}\n\n'
    '{"image": "in/c.png", "label": "狗", "weight": 1234.5, "code": "12"}',
}


@pytest.fixture
def pack_list(pack, images):
    root = images("in/a b.png", "in/c.png", "in/d.png")
    return lambda content, **options: pack(save(root / "list.txt", content), **options)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_reads_alike(pack_list, form):
    packed = pack_list(FORMS[form])
    assert packed.labels == {"in/a b.png": "猫", "in/c.png": "狗"}
    assert packed.column("weight") == {"in/a b.png": 0.5, "in/c.png": 1234.5}
    assert packed.column("code") == {"in/a b.png": "007", "in/c.png": "12"}


def test_path_and_number_keeps_the_numbers(pack_list):
    packed = pack_list("in/a b.png 2\nin/c.png 0\nin/gone.png 1\n")
    assert packed.column("label") == {"in/a b.png": 2, "in/c.png": 0}
    assert "line 3" in packed.skipped["in/gone.png"]


def test_bare_paths(pack_list):
    packed = pack_list("in/a b.png\nin/c.png\n")
    assert (sorted(packed.records), packed.classes) == (["in/a b.png", "in/c.png"], None)


def test_a_kaggle_folder(pack, images):
    root = images("train/0a.png", "train/0b.png", "test/0c.png")
    save(root / "train.csv", "id,hotel_id\n0a,7\n0b,3\n")
    save(root / "test.csv", "id\n0c\n")
    save(root / "sample_submission.csv", "id,hotel_id\n0c,0\n")
    packed = pack(root)
    assert packed.labels == {"train/0a.png": "7", "train/0b.png": "3", "test/0c.png": None}
    assert packed.splits["test/0c.png"] == "test"


def test_tags_batch_as_multi_hot(pack_list):
    packed = pack_list("id,labels\nc,haze road\nd,road\n", shuffle=False)
    batch = next(iter(tfreel.Loader(tfreel.open(packed.report.destination), 2)))
    assert packed.classes == ["haze", "road"]
    assert batch["label"].tolist() == [[1, 1], [0, 1]]


def test_names_of_two_words_are_not_tags(pack_list):
    assert pack_list("id,labels\nc,red fox\nd,grey fox\n").classes == ["grey fox", "red fox"]


def test_float_targets(pack_list):
    packed = pack_list("id,score\nc,\u22120.25\nd,3\n")
    assert packed.column("label") == {"in/c.png": -0.25, "in/d.png": 3}


def test_class_numbers_that_pandas_wrote_as_floats(pack_list):
    packed = pack_list("id,label\nc,1.0\nd,0.0\na b,\n")
    assert packed.labels == {"in/c.png": "1", "in/d.png": "0", "in/a b.png": None}


def test_a_word_among_numbers_is_named(pack_list):
    text = "id,score\nc,0.5\nd,#DIV/0!\na b,1.5\n"
    with pytest.raises(tfreel.DataError, match=r"line 3: '#DIV/0!' is not a number"):
        pack_list(text)
    assert pack_list(text, columns="score:class").classes == ["#DIV/0!", "0.5", "1.5"]
    assert "line 3" in pack_list(text, no_labels=True).notes


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [('id,label,n\nc,x,"1,250"\n', ".", 1250), ("id;label;n;w\nc;x;1.250;0,5\n", ".", 1.25)],
)
def test_a_mark_that_may_group_thousands_is_asked_about(pack_list, text, mark, value):
    with pytest.raises(tfreel.UsageError, match=r"line 2.*--decimal"):
        pack_list(text)
    assert pack_list(text, decimal=mark).column("n") == {"in/c.png": value}


def test_spellings_of_a_class(pack_list):
    packed = pack_list("id,label\nc,cafe\u0301\nd,café\na b,café.\n")
    assert packed.classes == ["café", "café."]
    assert "look alike" in packed.notes


@pytest.mark.parametrize("encoding", ["gbk", "big5"])
def test_existing_files_settle_the_encoding(pack, images, encoding):
    root = images("花/1.png", "a.png")
    path = save(root / "l.csv", "花/1.png,花\na.png,草\n".encode(encoding))
    assert pack(path).labels == {"花/1.png": "花", "a.png": "草"}
    save(path, "a.png,草\n".encode(encoding))
    with pytest.raises(tfreel.UsageError, match=f"草' as {encoding}.*--encoding"):
        pack(path)
    assert pack(path, encoding=encoding).classes == ["草"]


def test_pairs(pack_list):
    record = pack_list("in/a b.png in/c.png\n").records["in/a b.png"]
    assert np.array_equal(record["left"], picture(0))
    assert np.array_equal(record["right"], picture(1))
    packed = pack_list("in/c.png,in/d.png,7\n", columns="before:image,after:image,day:field")
    record = packed.records["in/c.png"]
    assert np.array_equal(record["after"], picture(2))
    assert (record["day"], packed.classes) == (7, None)


def test_a_column_of_splits_may_have_gaps(pack_list):
    packed = pack_list("id,label,split\nc,x,Test\nd,y,\n")
    assert packed.splits == {"in/c.png": "test", "in/d.png": "train"}


@pytest.mark.parametrize("missing", ["cat/2.png", "D:/old/cat/2.png", "fox/2.png"])
def test_a_namesake_never_stands_in_for_a_missing_file(pack, images, missing):
    root = images("cat/1.png", "dog/2.png")
    packed = pack(save(root / "l.txt", f"{missing} 0\ncat/1.png 0\ndog/2.png 1\n"))
    assert (packed.report.written, list(packed.skipped)) == (2, [missing])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        ("id,a,b\nc,u,v\n", "which column is the label"),
        ("c,1,2,30,40,cat,0.9\n", "If each row is a box, add a first line"),
        ("id,label\nnone.png,x\n", "--images"),
        ("id,label\nc,x\nd,y,z\n", "line 3: 3 cells"),
        ('id,label\nc.png,x\nd.png,"y\na b.png,z\n', "line 3: a quote is not closed"),
        ('{"image": "in/c.png"}\n{"image": }\n', "line 2, column 11"),
        ('{\n"title": "cats"\n}', "neither COCO"),
    ],
)
def test_bad_lists_are_explained(pack_list, content, message):
    with pytest.raises(tfreel.Error, match=message):
        pack_list(content)


def test_a_column_called_dataset_or_patient_id_stays_a_field(pack_list):
    packed = pack_list('{"image": "in/c.png", "label": "x", "dataset": "flickr"}')
    assert packed.column("dataset") == {"in/c.png": "flickr"}
    assert pack_list("id,patient_id\nc,7\n").column("patient_id") == {"in/c.png": 7}


def test_an_images_folder_beside_the_list_is_suggested(pack, images):
    root = images("train_images/a.png")
    with pytest.raises(tfreel.UsageError, match=r"Did you mean --images .+train_images\?"):
        pack(save(root / "train.csv", "id,label\na,cat\n"), images="train_images")


def test_files_that_exist_overrule_text_that_is_utf8_by_chance(tmp_path):
    for name in ("猫_3.png", "dog_1.png"):
        save(tmp_path / name, picture())
    save(tmp_path / "list.txt", "猫_3.png 猫\ndog_1.png dog\n".encode("gbk"))
    report = tfreel.pack(tmp_path / "list.txt", tmp_path / "out")
    assert (report.written, report.classes) == (2, ["dog", "猫"])


@pytest.fixture
def pack_abc(pack, images):
    root = images("a.png", "b.png", "c.png")

    def run(content, classes=None, **options):
        if classes:
            save(root / "classes.txt", classes)
        return pack(save(root / "list.txt", content), **options)

    return run


def tags(packed):
    return [[packed.classes[n] for n in own] for _, own in sorted(packed.column("label").items())]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('{"a.png": "cat", "b.png": "dog"}', ["cat", "dog"]),
        ('{"a.png": {"label": "cat"}, "b.png": {"label": "dog"}}', ["cat", "dog"]),
        ("a.png,cat,\nb.png,dog,\n", ["cat", "dog"]),
        ("file,cat,dog\na.png,x,\nb.png,,x\n", ["cat", "dog"]),
        ("file,cat,dog\na.png,Y,N\nb.png,N,Y\n", ["cat", "dog"]),
        ("file,cat,dog\na.png,1.00,0.00\nb.png,0.00,1.00\nTotal,7,9\n", ["cat", "dog"]),
    ],
)
def test_one_label_a_row(pack, images, text, labels):
    path = save(images("a.png", "b.png") / ("list.json" if text[0] == "{" else "list.csv"), text)
    assert pack(path).labels == dict(zip(["a.png", "b.png"], labels, strict=True))


@pytest.mark.parametrize(
    ("column", "both", "one"),
    [
        ("label", "['cat' 'dog']", "['cat']"),
        ("label", "\"('cat', 'dog')\"", "\"('cat',)\""),
        ("Finding Labels", "cat|dog", "cat"),
    ],
)
def test_several_labels_a_row(pack, images, column, both, one):
    path = save(images("a.png", "b.png") / "list.csv", f"id,{column}\na.png,{both}\nb.png,{one}")
    packed = pack(path)
    assert packed.classes == ["cat", "dog"]
    assert [list(own) for _, own in sorted(packed.column("label").items())] == [[0, 1], [0]]


def test_a_column_of_splits_under_any_name(pack, images):
    rows = "id,label,phase\na.png,cat,train\nb.png,dog,test\n"
    packed = pack(save(images("a.png", "b.png") / "list.csv", rows))
    assert packed.splits == {"a.png": "train", "b.png": "test"}


def test_flickr8k_s_numbered_captions(pack, images):
    rows = "a.jpg#0\tA cat sits on the mat .\nb.jpg#0\tA dog runs in the park .\n"
    packed = pack(save(images("a.jpg", "b.jpg") / "tokens.txt", rows))
    assert packed.column("caption")["b.jpg"] == "A dog runs in the park ."


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,EncodedPixels\na.png,1 3 30 3\nb.png,5 2 40 2", "coordinates or run lengths"),
        ("id,label,cx,cy,w,h,angle\na.png,cat,8,12,8,12,0.3", "call that column rotation"),
        ('id,label,bbox\na.png,cat,"[90,80,70,60]"\nb.png,cat,"[99,80,70,60]"', "--box-format"),
        ("id,label\na.png,0.25 0.75\nb.png,0.5 0.125", "measurements"),
    ],
)
def test_numbers_that_are_no_labels(pack, images, text, message):
    with pytest.raises(tfreel.UsageError, match=message):
        pack(save(images("a.png", "b.png") / "list.csv", text))


@pytest.mark.parametrize(
    ("column", "cell"),
    [("landmark_ids", "1 2"), ("checkboxes", "1 2"), ("labels", "[1,1,2,2]"), ("tags", "(1, 2)")],
)
def test_numbered_tags_are_no_coordinates(pack, images, column, cell):
    packed = pack(save(images("a.png") / "list.csv", f'id,{column}\na.png,"{cell}"'))
    assert (packed.classes, list(packed.column("label")["a.png"])) == (["1", "2"], [0, 1])


@pytest.mark.parametrize(
    "text",
    [
        "a.png 0 1 0\nb.png 1 0 1\nc.png 0 0 0\n",
        "a.png,0,1,0\nb.png,1,0,1\nc.png,0,0,0\n",
        "3\nowl bat squid\na.png -1  1 -1\nb.png  1 -1  1\nc.png -1 -1 -1\n",
        "owl,bat,squid\na.png,0,1,0\nb.png,1,0,1\nc.png,0,0,0\n",
        "id,owl,bat,squid\na,False,True,False\nb,True,False,True\nc,False,False,False\n",
        'id,label\na,"[0, 1, 0]"\nb,"[1, 0, 1]"\nc,"[0, 0, 0]"\n',
        "id,labels\na,['bat']\nb,\"['owl', 'squid']\"\nc,[]\n",
        "\n".join(
            json.dumps({"image": name, "label": vector})
            for name, vector in zip("abc", [[0, 1, 0], [1, 0, 1], [0, 0, 0]], strict=True)
        ),
    ],
)
def test_vectors_of_flags_are_tags(pack_abc, text):
    assert tags(pack_abc(text, "owl\nbat\nsquid")) == [["bat"], ["owl", "squid"], []]


def test_flags_with_one_set_in_each_row_are_classes(pack_abc):
    packed = pack_abc("image,MEL,NV,DF\na,0.0,1.0,0.0\nb,1.0,0.0,0.0\n")
    assert (packed.classes, packed.labels) == (["MEL", "NV", "DF"], {"a.png": "NV", "b.png": "MEL"})


def test_flags_among_other_columns_are_asked_about(pack_abc):
    text = "id,age,owl,bat\na,30,0,1\nb,41,1,1\n"
    with pytest.raises(tfreel.UsageError, match="with commas between"):
        pack_abc(text)
    assert tags(pack_abc(text, label_column="owl,bat")) == [["bat"], ["owl", "bat"]]


def test_a_column_called_classid_is_the_label(pack_abc):
    assert pack_abc("ImageId,ClassId,Pixels\na,3,21 4\nb,1,7 2\n").column("label") == {
        "a.png": 3,
        "b.png": 1,
    }


@pytest.mark.parametrize("header", ["", "image\tprompt\n", "file_name\ttext\n"])
def test_sentences_are_captions(pack_abc, header):
    packed = pack_abc(header + "a.png\tA cat sits on a mat.\nb.png\tTwo dogs, and a ball.\n")
    assert (packed.classes, packed.records["b.png"]["caption"]) == (None, "Two dogs, and a ball.")


def test_a_list_in_each_split_folder(pack, images):
    root = images("train/a.png", "valid/b.png")
    save(root / "README.txt", "Exported.")
    save(root / "train/_classes.csv", "filename, ripe, unripe\na.png, 1, 0\n")
    save(root / "valid/_classes.csv", "filename, ripe, unripe\nb.png, 0, 1\n")
    packed = pack(root)
    assert packed.labels == {"a.png": "ripe", "b.png": "unripe"}
    assert packed.splits == {"a.png": "train", "b.png": "valid"}


def test_a_list_in_a_folder_of_its_own(pack, images):
    root = images("images_part_1/a.png", "images_part_2/b.png")
    save(root / "annotations/all.csv", "id,dx\na,nv\nb,mel\n")
    assert pack(root).classes == ["mel", "nv"]


@pytest.mark.parametrize(
    "row", ["case{}/images/image.png", "C:/old/case{}/images/image.png", "x/case_{}/images/image"]
)
def test_namesakes_are_found_in_linear_time(tmp_path, row):
    def work(count):
        root = tmp_path / str(count)
        for number in range(count):
            save(root / f"case{number}/images/image.png", b"")
        rows = "".join(f"{row.format(number)},c{number % 2}\n" for number in range(count))
        save(root / "list.csv", "image,label\n" + rows)

        def pack():
            with pytest.raises(tfreel.Error, match=rf"of ({count}|{count + 1}) inputs"):
                tfreel.pack(root / "list.csv", tmp_path / "out", threads=1)

        return python_calls(pack)

    work(10)  # imports are not counted
    assert work(400) < 6 * work(100)


@pytest.mark.parametrize("rows", [1, 2])
def test_corners_in_columns_are_the_keypoints_of_one_object_a_row(pack, images, rows):
    text = "id,label,x1,y1,x2,y2,x3,y3\n" + "a.png,cat,2,2,9,2,9,8\n" * rows
    (record,) = pack(save(images("a.png") / "list.csv", text)).records.values()
    assert record["keypoints"].round().tolist() == [[[2, 2, 2], [9, 2, 2], [9, 8, 2]]] * rows


def test_columns_of_decimals_are_one_target_unasked(pack, images):
    text = "image,steering,throttle\na.png,-0.25,0.5\nb.png,0.125,1\n"
    packed = pack(save(images("a.png", "b.png") / "drive.csv", text))
    assert packed.records["b.png"]["label"].tolist() == [0.125, 1]


def test_a_list_of_every_image_takes_the_names_of_its_numbers_from_the_folders(pack, images):
    root = images("cat/1.png", "dog/2.png")
    save(root / "all.txt", "cat/1.png 1\ndog/2.png 0\n")
    packed = pack(root)
    assert (packed.report.kind, packed.classes) == ("list", ["dog", "cat"])


def test_a_missing_folder_is_not_replaced_by_one_that_no_row_names(pack, images):
    root = images("p1/scan.png", "p2/scan.png", "p9/scan.png")
    text = "".join(f"/old/p{n}/scan.png sick\n" for n in (1, 2, 3))
    assert list(pack(save(root / "all.txt", text)).skipped) == ["/old/p3/scan.png"]


def test_a_decimal_and_a_word_between_spaces_are_two_columns(pack, images):
    path = save(images("a.png", "b.png") / "labels.csv", "a.png  1.0   mono\nb.png  0.25  poly\n")
    assert pack(path, label_column="2").records["b.png"]["column_3"] == "poly"
