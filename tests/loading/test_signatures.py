"""The frameworks' loaders spell out `Loader`'s options for editors, so they could drift from it."""

import inspect

import pytest
from promises.test_framework_names import surface

import tfreel

OPTIONS = inspect.signature(tfreel.Loader).parameters
NOT_OFFERED = {
    "torch.Loader.__init__": set(),
    "keras.Dataset.__init__": {"device", "decode", "processes"},
    "tensorflow.dataset": {"device", "decode"},
}
OWN_DEFAULTS = {"as_tuple", "channels_first", "rank", "world_size"}


@pytest.mark.parametrize("name", NOT_OFFERED)
def test_each_has_the_loader_s_options_and_defaults(name):
    found = dict(part.lstrip("*").partition("=")[::2] for part in surface()[name])
    assert OPTIONS.keys() - found.keys() == NOT_OFFERED[name]
    for key in (OPTIONS.keys() & found.keys()) - OWN_DEFAULTS - {"data", "batch_size"}:
        assert found[key] == repr(OPTIONS[key].default), key
