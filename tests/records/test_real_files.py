import hashlib
import json

import tfreel


def test_real_files_read_as_tensorflow_reads_them(real_data):
    for name, expected in json.loads((real_data / "tfrecords.expected.json").read_text()).items():
        path = real_data / "tfrecords" / name
        data, report = tfreel.open(path), tfreel.inspect(path)
        found = {
            "compression": next(iter(report.splits.values()))["compression"],
            "records": len(data),
            "payload": report.payload,
            "sha256": hashlib.sha256(b"".join(map(data.payload, range(len(data))))).hexdigest(),
        }
        assert found == expected, name
        assert sum(1 for _ in data) == tfreel.verify(path, decode=False).records == len(data)
