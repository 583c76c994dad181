"""A dataset with all that format 3 has added, and a loader's state, as release 2.0 stored them."""

import json
from pathlib import Path

import numpy as np

import tfreel

HERE = Path(__file__).parent / "format-3"


def sample(number):
    """What was packed."""
    ramp = np.arange(48).reshape(6, 8) + number
    return {
        "image": (ramp[..., None] * 1000 + np.arange(5)).astype(np.uint16),
        "mask": (ramp % 3).astype(np.uint8),
        "flow": np.dstack([ramp / 4, -ramp]).astype(np.float32),
        "talk": [{"role": "user", "parts": ["猫?", number]}],
        "time": 1712345678.25 + number,
    }


def test_format_3_opens_whole():
    data = tfreel.open(HERE / "scenes")
    assert len(data) == 6
    for number, found in enumerate(data):
        expected = sample(number)
        assert (found["talk"], found["time"]) == (expected["talk"], expected["time"])
        for key in ("image", "mask", "flow"):
            np.testing.assert_array_equal(found[key], expected[key], strict=True)
    assert data.schema["flow"].vector == "xy"
    assert tfreel.verify(HERE / "scenes").ok


def test_a_state_of_2_0_goes_on_with_the_same_records():
    saved = json.loads((HERE / "state.json").read_text())
    loader = tfreel.Loader(tfreel.open(HERE / "scenes"), 2, shuffle=True, fields=["_index"])
    loader.load_state_dict(saved["state"])
    assert [[batch["_index"].tolist() for batch in loader] for _ in range(2)] == saved["passes"]
