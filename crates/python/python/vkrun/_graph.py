"""Work that is recorded once and replayed many times."""

import contextlib
from collections.abc import Iterator

from . import _native
from ._errors import ArgumentError
from ._fusion import compute_pending


class Graph:
    """The work of a `capture`."""

    def __init__(self) -> None:
        self._native: _native.Graph | None = None

    def _finished(self) -> _native.Graph:
        if self._native is None:
            raise ArgumentError(
                "a graph can be used once its `with` block has ended without an error"
            )
        return self._native

    def replay(self) -> None:
        """Queues the work again, on what its arrays hold by then."""
        compute_pending()
        self._finished().replay()

    def __len__(self) -> int:
        """The number of its dispatches, copies and fills."""
        return len(self._finished())


@contextlib.contextmanager
def capture() -> Iterator[Graph]:
    """Records what this thread does in a `with` block as a graph, and runs none of it.

    Arrays that are computed in the block get their values at each replay. Those that are gone by
    its end share memory. Data from the host is uploaded once, at once, and reading an array is an
    error. To carry state from one replay to the next, change an array in place: `x += 1`.
    """
    graph, is_whole = Graph(), False
    _native.begin_capture()
    try:
        yield graph
        is_whole = True
    finally:
        graph._native = _native.end_capture(is_whole)
