#!/usr/bin/env python3
"""Lists the public API from rustdoc's HTML, the one form of it that stable Rust gives.

    scripts/newer cargo doc --no-deps --lib --all-features
    scripts/public-api.py > docs/public-api.txt

CI compares that file, so that no change to the API goes unnoticed.
"""

import html
import os
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DOCS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "doc" / "vkrun"
DECLARATION = re.compile(r'<pre class="rust item-decl">(.*?)</pre>', re.DOTALL)
HEADER = re.compile(r'<h([34]) class="code-header">(.*?)</h\1>', re.DOTALL)
REEXPORT = re.compile(r'id="reexport\.[\w-]+"><code>(.*?)</code>')
SECTION = re.compile(r'<h2 id="([\w-]+)" class="[^"]*section-header')


def text(markup: str) -> str:
    """A piece of code on one line."""
    markup = re.sub(r"<summary.*?</summary>|<a [^>]*tooltip.*?</a>", "", markup)
    markup = re.sub(r"</?div[^>]*>", " ", markup)
    line = " ".join(html.unescape(re.sub(r"<[^>]+>", "", markup)).split())
    return line.replace("( ", "(").replace(", )", ")").rstrip(",")


def members(page: str) -> Iterator[str]:
    """Methods, and the traits that are implemented. A trait's own methods follow from it."""
    parts = SECTION.split(page)
    for section, body in zip(parts[1::2], parts[2::2], strict=True):
        owner = ""
        for level, markup in HEADER.findall(body):
            header = text(markup)
            if section == "implementations":
                if level == "3":
                    owner = header
                else:
                    yield f"{owner}: {header}"
            elif section in ("trait-implementations", "implementors", "foreign-impls"):
                if level == "3":
                    owner = header
                    if "StructuralPartialEq" not in header:
                        yield header
                elif header.startswith("type "):
                    yield f"{owner}: {header}"
            elif section == "synthetic-implementations" and re.search(
                r" !?(Send|Sync) for ", header
            ):
                yield header


def main() -> None:
    index = (DOCS / "all.html").read_text(encoding="utf-8")
    items = re.findall(r'<li><a href="([\w/.]+\.html)">([\w:]+)</a></li>', index)
    if not items:
        raise SystemExit("error: rustdoc's list of items has changed its form")
    front = (DOCS / "index.html").read_text(encoding="utf-8")
    for line in sorted(set(map(text, REEXPORT.findall(front)))):
        print(f"vkrun: {line}")
    for file, name in sorted(items, key=lambda item: item[1]):
        page = (DOCS / file).read_text(encoding="utf-8")
        print(f"vkrun::{name}: {text(DECLARATION.findall(page)[0])}")
        for line in sorted(set(members(page))):
            print(f"    {line}")


if __name__ == "__main__":
    main()
