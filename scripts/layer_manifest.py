#!/usr/bin/env python3
"""Writes the loader's manifest for a Vulkan layer that is shipped without one.

The loader reports a layer's version and extensions from the manifest alone, and vkrun sets the
layer up by them, so they are asked of the library itself.
"""

import argparse
import ctypes
import json
import sys
from pathlib import Path


class LayerProperties(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("spec_version", ctypes.c_uint32),
        ("implementation_version", ctypes.c_uint32),
        ("description", ctypes.c_char * 256),
    )


class ExtensionProperties(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char * 256), ("spec_version", ctypes.c_uint32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--at-least", required=True, help="the oldest version to accept")
    parser.add_argument("library", type=Path)
    parser.add_argument("manifest", type=Path)
    args = parser.parse_args()

    library = ctypes.CDLL(args.library)
    count = ctypes.c_uint32(1)
    layer = LayerProperties()
    library.vkEnumerateInstanceLayerProperties(ctypes.byref(count), ctypes.byref(layer))
    packed = layer.spec_version
    parts = [packed >> 22, packed >> 12 & 0x3FF, packed & 0xFFF]
    version = ".".join(map(str, parts))
    if parts < [int(part) for part in args.at_least.split(".")]:
        sys.exit(f"{args.library} is version {version}, and {args.at_least} or later is needed")

    library.vkEnumerateInstanceExtensionProperties(layer.name, ctypes.byref(count), None)
    extensions = (ExtensionProperties * count.value)()
    library.vkEnumerateInstanceExtensionProperties(layer.name, ctypes.byref(count), extensions)

    entry = {
        "name": layer.name.decode(),
        "type": "GLOBAL",
        "library_path": str(args.library.resolve()),
        "api_version": version,
        "implementation_version": str(layer.implementation_version),
        "description": layer.description.decode(),
        "instance_extensions": [
            {"name": extension.name.decode(), "spec_version": str(extension.spec_version)}
            for extension in extensions
        ],
    }
    args.manifest.parent.mkdir(parents=True, exist_ok=True)
    args.manifest.write_text(json.dumps({"file_format_version": "1.2.0", "layer": entry}, indent=4))


if __name__ == "__main__":
    main()
