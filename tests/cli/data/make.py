#!/usr/bin/env python3
"""Writes the files in this folder with the libraries that users write theirs with.

The files are checked in, so the tests need no Python. To write them again:

    pip install numpy pillow safetensors && python tests/cli/data/make.py
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import save_file

HERE = Path(__file__).parent


def write_arrays() -> None:
    """One `.npy` file for each way that NumPy can store an array."""
    grid = np.arange(6, dtype=np.float32).reshape(2, 3) / 2
    np.save(HERE / "grid.npy", grid)
    for major in (2, 3):
        with (HERE / f"v{major}.npy").open("wb") as file:
            np.lib.format.write_array(file, grid, version=(major, 0))
    np.save(HERE / "big-endian.npy", grid.astype(">f4"))
    np.save(HERE / "f64.npy", grid.astype(np.float64))
    cube = np.arange(24, dtype=">i2").reshape(2, 3, 4)
    np.save(HERE / "fortran.npy", np.asfortranarray(cube))
    np.save(HERE / "bool.npy", np.array([True, False, True]))
    np.save(HERE / "scalar.npy", np.float32(2.5))
    np.save(HERE / "empty.npy", np.zeros((0, 3), np.float32))
    np.save(HERE / "complex.npy", np.array([1 + 2j, 3 - 4j], np.complex64))
    np.save(HERE / "text.npy", np.array(["one", "two"]))
    particle = np.dtype([("position", "<f4", (2,)), ("id", "u1")], align=True)
    records = np.zeros(2, particle)
    records[:] = [((1, 2), 7), ((3, 4), 9)]
    np.save(HERE / "records.npy", records)


def write_archives() -> None:
    """Archives of several arrays."""
    a, b = np.array([1, 2, 3], np.float32), np.array([[4], [5]], np.int32)
    np.savez(HERE / "stored.npz", a=a, b=b)
    np.savez_compressed(HERE / "compressed.npz", a=a, b=b)
    extremes = {}
    for bits in (8, 16, 32, 64):
        for letter, kind in (("u", "uint"), ("i", "int")):
            limits = np.iinfo(f"{kind}{bits}")
            values = [limits.min, limits.max]
            extremes[f"{letter}{bits}"] = np.array(values, limits.dtype)
        if bits > 8:
            extremes[f"f{bits}"] = np.array([-1.5, np.inf, np.nan], f"float{bits}")
    np.savez(HERE / "extremes.npz", allow_pickle=False, **extremes)
    weight = np.array([[1, 2], [3, 4]], np.float16)
    tensors: dict[str, NDArray[Any]] = {
        "layer.0.weight": weight,
        "bias": a,
        "mask": a > 1,
    }
    save_file(tensors, HERE / "model.safetensors", metadata={"format": "np"})


def write_pictures() -> None:
    """Pictures that are three pixels wide and two high."""
    rgb = Image.fromarray(np.arange(18, dtype=np.uint8).reshape(2, 3, 3) * 15)
    rgb.save(HERE / "rgb.png")
    rgb.quantize(6).save(HERE / "palette.png")
    grey = np.arange(6, dtype=np.uint16).reshape(2, 3) * 13000
    Image.fromarray(grey).save(HERE / "grey16.png")


if __name__ == "__main__":
    write_arrays()
    write_archives()
    write_pictures()
