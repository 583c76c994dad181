"""The program of a worker process. Its messages are pickles that are wrapped as bytes."""

import os
import pickle
import queue
import sys
import threading
import traceback
from typing import BinaryIO

import cloudpickle

from tfreel._errors import Error


def _listen(source: BinaryIO, messages: "queue.SimpleQueue[tuple[bytes | None, bytes]]") -> None:
    try:
        while True:
            messages.put(pickle.load(source))
    finally:
        os._exit(0)  # the loader is gone, and a step could run for ever


def _sendable(error: Exception) -> Exception:
    """With its traceback, which pickling drops."""
    note = "In a worker process:\n" + "".join(traceback.format_exception(error)).rstrip()
    try:
        error = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        error = Error(f"{type(error).__name__}: {error}")
    error.add_note(note)
    return error


def main() -> None:
    source, sink = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # A step may print or read, without meeting the messages.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    messages: queue.SimpleQueue[tuple[bytes | None, bytes]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(source, messages), daemon=True).start()
    setup, stages = b"", None
    while True:
        (new, message), done = messages.get(), []
        setup, stages = (new, None) if new else (setup, stages)
        try:
            if stages is None:
                stages, spatial = pickle.loads(setup)
            number, rows = pickle.loads(message)
            for sample, turn in rows:
                done.append(stages[number].apply(sample, turn, spatial))
            answer = cloudpickle.dumps((done, None))
        except Exception as error:
            failed = len(done) % len(rows) if done else 0
            answer = cloudpickle.dumps(([None] * failed, _sendable(error)))
        sys.stdout.flush()
        pickle.dump(answer, sink)
        sink.flush()


if __name__ == "__main__":
    main()
