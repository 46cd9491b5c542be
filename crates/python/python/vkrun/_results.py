"""What a benchmark or a comparison has found: rows for pandas, and the tool's reports."""

import html
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias, overload

from . import _native
from ._errors import ArgumentError, FileError
from ._kernel import Kernel

FilePath: TypeAlias = str | os.PathLike[str]
Row: TypeAlias = dict[str, Any]


def path_of(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError(f"a {type(path).__name__} is no path")
    return Path(path)


def write_text(path: FilePath, text: str) -> None:
    try:
        path_of(path).write_text(text, "utf-8")
    except OSError as error:
        raise FileError(f"cannot write `{path}`: {error.strerror}") from None


class Rows(Sequence[Row]):
    """A sequence of flat dicts, which `pandas.DataFrame` takes as it is."""

    rows: list[Row]

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        return self.rows[index]

    def __len__(self) -> int:
        return len(self.rows)


class Report(Rows):
    """Rows, with all that the tool's JSON has about them."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data
        self.rows = [self._flat(row) for row in data["results"]]

    def _columns(self, row: Row) -> Row:
        raise NotImplementedError

    def _flat(self, row: Row) -> Row:
        own = self._columns(row)
        taken = {"name", *own}
        params = {
            f"params.{name}" if name in taken else name: it for name, it in row["params"].items()
        }
        return {"name": row["name"], **params, **own}

    def _render(self, path: FilePath) -> str:
        return _native.render(json.dumps(self._data), isinstance(self, Comparison), path_of(path))

    def save(self, path: FilePath) -> None:
        """Writes it as the tool does, by the file's extension: json, csv, md, html or txt."""
        write_text(path, self._render(path) + "\n")

    def __repr__(self) -> str:
        rows = self._data["results"]
        found = [
            *self._data.get("warnings", ()),
            *(it for row in rows for it in row.get("warnings", ())),
        ]
        notes = dict.fromkeys(f"warning: {it['id']}: {it['text']}" for it in found)
        return "\n".join([self._render("table.txt"), *notes])

    def _repr_html_(self) -> str:
        # The report is a whole page with styles of its own, which a frame keeps from the
        # notebook's.
        page = html.escape(self._render("report.html"))
        height = 220 + 40 * len(self.rows) if isinstance(self, Comparison) else 900
        style = f"width: 100%; height: {height}px; border: 0"
        return f'<iframe sandbox srcdoc="{page}" style="{style}"></iframe>'


def _median(interval: Row | None) -> float | None:
    return None if interval is None else float(interval["median"])


class Results(Report):
    """A row for each variant, in the order of the sweep. Times are in nanoseconds."""

    def __init__(self, data: dict[str, Any], kernels: Sequence[Kernel | None] = ()) -> None:
        super().__init__(data)
        self._kernels = kernels

    @staticmethod
    def load(path: FilePath) -> "Results":
        """Reads a JSON file of `save`, or of `vkrun bench`."""
        return Results(json.loads(_native.read_results(path_of(path))))

    def _columns(self, row: Row) -> Row:
        time, usage = row.get("time_ns") or {}, row.get("kernels") or [{}]
        return {
            **{name: row.get(name) or None for name in ("host", "device", "check")},
            **{f"{name}_ns": time.get(name) for name in ("median", "low", "high")},
            "wall_ns": _median(row.get("wall_ns")),
            **{name: row.get(name) for name in ("gbps", "gflops")},
            "share": (row.get("ceiling") or {}).get("share"),
            **{name: usage[0].get(name) for name in ("registers", "shared_bytes", "spills")},
            **{name: row.get(name, False) for name in ("winner", "dropped")},
            "warnings": " ".join(it["id"] for it in row.get("warnings", ())),
            "reason": row.get("reason"),
        }

    def _winner_index(self) -> int:
        winners = [index for index, row in enumerate(self.rows) if row["winner"]]
        if len(winners) != 1:
            cause = (
                "one for each device and input; look at the column `winner`"
                if winners
                else "see the column `reason`"
            )
            raise ArgumentError(f"there are {len(winners)} winners: {cause}")
        return winners[0]

    @property
    def winner(self) -> Row:
        """The fastest row not found wrong, if all rows have one input and model of device."""
        return self.rows[self._winner_index()]

    @property
    def kernel(self) -> Kernel:
        """The winner's kernel, with its macros and specialisation constants."""
        kernel = self._kernels[self._winner_index()] if self._kernels else None
        if kernel is None:
            raise ArgumentError(
                "these are the results of a function or from a file, and have no kernel"
            )
        return kernel


class Comparison(Report):
    """A row for each variant. Its `ratio` is B's time over A's, from `low` to `high` at 95%."""

    def _columns(self, row: Row) -> Row:
        return {
            **{f"{side}_ns": _median((row[side] or {}).get("time_ns")) for side in "ab"},
            **{name: row[name] for name in ("ratio", "low", "high", "verdict", "reason")},
        }

    @property
    def failures(self) -> list[str]:
        """Why it fails `fail_above`. It is empty if it passes, or if no limit was given."""
        return list(self._data["failures"])
