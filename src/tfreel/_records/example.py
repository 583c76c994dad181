"""Example and SequenceExample as dictionaries."""

from typing import Any, Literal, TypeAlias

from tfreel import _native
from tfreel._errors import UsageError

# A value is a list of bytes, an int64 or float32 array, or None for a feature with no kind.
# A SequenceExample's feature list is a tuple of such values.
Features: TypeAlias = dict[str, Any]
PayloadKind: TypeAlias = Literal["Example", "SequenceExample", "other"]


def parse(payload: bytes) -> Features | None:
    parsed = _native.parse_example(payload)
    if parsed is None:
        return None
    features, feature_lists, _ = parsed
    for key, steps in (feature_lists or {}).items():
        features[f"feature_lists/{key}" if key in features else key] = steps
    return features


def payload_kind(payload: bytes) -> PayloadKind:
    """Other messages often parse as an Example. Unknown fields or nameless keys give them away."""
    parsed = _native.parse_example(payload)
    if parsed is None:
        return "other"
    features, feature_lists, has_unknown_fields = parsed
    values = [*features.items(), *(feature_lists or {}).items()]
    if has_unknown_fields and not (
        values and all(key and key.isprintable() and value is not None for key, value in values)
    ):
        return "other"
    return "Example" if feature_lists is None else "SequenceExample"


def kind_of(value: Any) -> str:
    if value is None:
        return "nothing"
    if isinstance(value, tuple):
        return "steps"
    return "bytes" if isinstance(value, list) else str(value.dtype)


def encode_record(features: Features) -> bytes:
    try:
        return _native.encode_record(features)
    except OverflowError:
        raise UsageError(
            f"A record is past the limit of {_native.MAX_PAYLOAD_SIZE:,} bytes."
        ) from None
