"""Keeping the garbage collector away while many objects are made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_MANY_OBJECTS = 100_000


@contextmanager
def no_collection() -> Iterator[None]:
    """Collecting garbage while a million lasting objects are made would treble the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # Counting the frozen objects walks them all, which a small file is not worth.
        if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()  # and back, which makes the new ones old with no pass over them
            gc.unfreeze()
        if enabled:
            gc.enable()
