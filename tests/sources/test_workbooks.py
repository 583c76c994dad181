"""Excel workbooks as lists."""

import openpyxl
import pytest

import tfreel

ROWS = [["image", "label", "weight"], [1, "cat", 1.234], [2, "dog", 2]]


@pytest.fixture
def workbook(images):
    root = images("1.png", "2.png", "3.png")

    def write(**sheets):
        (book := openpyxl.Workbook()).remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(root / "labels.xlsx")
        return root / "labels.xlsx"

    return write


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["My pets"], [], *ROWS[:2], [], ROWS[2], ["Total", None, 3.234]],
        [[None, *row] for row in [["Image ", "LABEL", "weight"], *ROWS[1:]]],
    ],
)
def test_a_sheet_as_people_save_it(pack, workbook, rows):
    path = workbook(Notes=[["taken in May"]], Pets=rows, Empty=[])
    for source in (path, path.parent):
        packed = pack(source)
        assert packed.labels == {"1.png": "cat", "2.png": "dog"}
        assert packed.records["1.png"]["weight"] == pytest.approx(1.234)


def test_sheets_are_splits_or_must_be_chosen(pack, workbook):
    other = [ROWS[0], [3, "dog", 0.5]]
    assert pack(workbook(Train=ROWS, Test=other)).splits["3.png"] == "test"
    with pytest.raises(tfreel.UsageError, match=r"--sheet May[\s\S]*--sheet June"):
        pack(path := workbook(May=ROWS, June=other))
    assert pack(path, sheet="June").labels == {"3.png": "dog"}


def test_a_stray_cell_in_the_far_corner_is_refused(pack, workbook):
    book = openpyxl.load_workbook(path := workbook(Pets=ROWS))
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(tfreel.UsageError, match="past the limit"):
        pack(path)


def test_a_merged_label_counts_for_each_of_its_rows(pack, workbook):
    book = openpyxl.load_workbook(path := workbook(Pets=[*ROWS, [3, None, 1]]))
    book.active.merge_cells("B3:B4")
    book.save(path)
    assert pack(path).labels["3.png"] == "dog"


def test_the_header_is_found_above_many_rows_whose_images_are_missing(pack, workbook):
    missing = [[f"gone{n}", f"line one\nand {n}", "fox"] for n in range(70)]
    packed = pack(
        workbook(Pets=[["Meme", "Words", "Mood"], *missing, [1, "a", "cat"], [2, "b", "dog"]]),
        label_column="Mood",
    )
    assert (len(packed.skipped), packed.labels["2.png"]) == (70, "dog")
    assert "line 71 of" in packed.skipped["gone69"]
