import time

from tfreel._storage import cache as shared
from tfreel._threads import ordered_map


def test_threads_do_not_take_the_same_room(cache, monkeypatch):
    def put(number):
        shared.obtain("fetched", f"{number:02x}" * 16, "", lambda sink: sink.write(bytes(100_000)))

    def make_room_slowly(size, make_room=shared.make_room, **options):
        make_room(size, **options)
        time.sleep(0.02)

    monkeypatch.setenv("TFREEL_CACHE_SIZE", "1MB")
    monkeypatch.setattr(shared, "make_room", make_room_slowly)
    list(ordered_map(put, range(18), 6))
    assert 700_000 < sum(entry.size for entry in shared.entries("fetched")) <= 1_000_000
