import tfreel
from tfreel._cli.common import Data, Json, Shape, Split, emit, image_of

EXAMPLE = "'data/*.tfrec'"


def run(data: Data, split: Split = None, shape: Shape = None, as_json: Json = False) -> None:
    """Splits, counts, fields, classes and sizes, and code to read the data in TensorFlow."""
    emit(tfreel.inspect(data, split, image_of(shape)), as_json)
