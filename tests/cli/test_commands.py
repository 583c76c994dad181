import json
import os
import re
import subprocess
import sys

import pytest
from support import class_folders, flip_bit, run_cli, run_python, write_records

import tfreel
from tfreel._cli.main import app, main

COMMANDS = [command.name for command in app.registered_commands]


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, beside `pets`. Gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.Logger.addHandler", lambda *_: None)
    tfreel.pack(class_folders("photos"), "pets")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["tfreel", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("pack photos again", "written", 6),
        ("inspect pets", "classes", ["cat", "dog"]),
        ("inspect photos", "classes", ["cat", "dog"]),
        ("show pets", "output", "sheet.png"),
        ("verify pets", "images", 6),
        ("repair pets mended", "recovered", 6),
        ("audit pets --html audit.html", "ok", True),
        ("index pets --dali", "records", 6),
        (
            "bench pets --seconds 0.05 --size 8",
            "steps",
            ["RandomResizedCrop(8)", "RandomHorizontalFlip"],
        ),
        ("cache", "cleared", False),
    ],
)
def test_json_is_one_document(call, line, key, value):
    status, output, _ = call(f"{line} --json")
    assert (status, json.loads(output)[key]) == (0, value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect pest", "pets"),
        ("verify photos", "tfreel pack"),
        ("inspect pets --split val", "It has train"),
        ("inspect pets --shape 3", "H,W,C"),
        ("show pets -n 0", "from 1 to 400"),
        ("show pets -o sheet.txt", ".png"),
        ("cat pets --skip -1", "at least 0"),
        ("verify pets --threads 0", "threads"),
        ("repair pets pets", "another place"),
        ("index pets -o elsewhere", "--dali"),
        ("pack photos", "Error: DEST is missing"),
        ("unpack pets --to coco", "Error: DEST is missing"),
        ("repair", "Error: DATA and DEST are missing"),
        ("inspect", "Error: DATA is missing"),
        ("bench pets --seconds 0", "above 0"),
        ("view pets --port 99999", "port"),
    ],
)
def test_a_wrong_call_exits_2_with_the_remedy(call, line, message):
    status, output, errors = call(line)
    assert (status, output) == (2, "")
    assert message in errors


@pytest.mark.parametrize("command", ["verify", "cat", "show"])
def test_damage_exits_1_and_is_located(call, command):
    flip_bit("pets/train-00000.tfrecord", 40)
    status, output, errors = call(f"{command} pets")
    assert status == 1
    assert "train-00000.tfrecord, record 0, offset 0" in output + errors


def test_a_leak_exits_1(call):
    call("pack photos twin --as-split val")
    status, output, _ = call("audit pets twin")
    assert (status, output.splitlines()[0]) == (1, "pets, twin: 6 leaks, 0 label conflicts")


def test_cat_prints_lines_or_one_document(call):
    lines = call("cat pets -n 2")[1].splitlines()
    assert len(lines) == 2
    assert list(map(json.loads, lines)) == json.loads(call("cat pets -n 2 --json")[1])


def test_cat_reads_compressed_standard_input_and_writes_json_in_any_locale(tmp_path):
    with write_records(tmp_path / "a.tfrecord.gz", [{"name": "é😀"}]).open("rb") as file:
        result = run_cli("cat", "-", stdin=file, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert json.loads(result.stdout) == {"name": "é😀"}


def test_cat_is_quiet_on_a_closed_pipe(tmp_path):
    path = write_records(tmp_path / "a.tfrecord", [{"text": "long " * 200}] * 1000)
    command = [sys.executable, "-m", "tfreel", "cat", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_help_has_an_example_and_loads_nothing_heavy():
    code = """
import sys
from tfreel._cli.main import app
for command in sys.argv[1:]:
    app([command, "--help"], prog_name="tfreel", standalone_mode=False)
assert not {"numpy", "PIL", "bottle"} & set(sys.modules)
"""
    words = " ".join(run_python(code, *COMMANDS, env=os.environ | {"TERM": "dumb"}).split())
    assert [name for name in COMMANDS if f"Example: tfreel {name}" in words] == COMMANDS
    assert "Usage: tfreel pack SOURCE... DEST [OPTIONS]" in words
    assert "Splits: --split NAME=SHARE,... Divides" in words
    assert not re.findall(r"(?<!\S)[<{]\w\S*", words)
