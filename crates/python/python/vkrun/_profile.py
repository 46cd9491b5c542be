"""Where the device's time goes."""

import contextlib
import html
import json
from collections.abc import Iterator
from typing import Any

from . import _native
from ._results import FilePath, Rows, write_text


class Profile(Rows):
    """A row for each kernel or operation, the costliest first. It is filled when its block ends."""

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []
        self._table = "The profile is still being recorded."
        self._trace = ""

    def save(self, path: FilePath) -> None:
        """Writes a trace of the host and the device, which https://ui.perfetto.dev opens."""
        write_text(path, self._trace)

    def __repr__(self) -> str:
        return self._table

    def _repr_html_(self) -> str:
        total = sum(row["total_ns"] for row in self.rows) or 1
        titles = ("kernel", "count", "total µs", "mean µs", "share", "")
        lines = ["".join(f"<th>{title}</th>" for title in titles)]
        for row in self.rows:
            micros, share = row["total_ns"] / 1000, row["total_ns"] / total
            cells = (
                html.escape(row["name"]),
                row["count"],
                f"{micros:,.1f}",
                f"{micros / row['count']:,.1f}",
                f"{share:.1%}",
                f'<meter value="{share:.3f}"></meter>',
            )
            lines.append("".join(f"<td>{cell}</td>" for cell in cells))
        return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


@contextlib.contextmanager
def profile() -> Iterator[Profile]:
    """Times every dispatch in a `with` block on the device. Each then runs alone."""
    result = Profile()
    _native.start_profile()
    try:
        yield result
    finally:
        kernels, result._table, result._trace = _native.finish_profile()
        result.rows = json.loads(kernels)["kernels"]
