"""The examples, the notebook, and the programs in the manual."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
from PIL import Image
from support import EXAMPLES, ROOT

DATA = Path(__file__).parent / "data"


def test_resnet_gives_the_logits_of_timm(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["resnet.py", str(DATA / "cat.png")])
    example = runpy.run_path(EXAMPLES / "resnet.py", run_name="__main__")
    assert "cat" in capsys.readouterr().out.splitlines()[0]
    logits = example["logits_of"](Image.open(DATA / "cat.png")).numpy()
    np.testing.assert_allclose(logits, np.load(DATA / "cat-logits.npy"), rtol=0, atol=1e-4)


def test_a_kernel_is_mapped_over_a_dask_array():
    printed = subprocess.check_output([sys.executable, EXAMPLES / "map_blocks.py"], text=True)
    assert printed == "77031 takes the longest to reach 1: 350 steps\n"


def test_the_notebook_finds_its_race_and_tunes_its_kernel(monkeypatch):
    # The layer is very slow over the code that the sanitizer adds.
    monkeypatch.delenv("VKRUN_VALIDATE")
    notebook = nbclient.execute(nbformat.read(EXAMPLES / "tuning.ipynb", 4), timeout=300)
    outputs = [it for cell in notebook.cells for it in cell.get("outputs", ())]
    [race] = [it.text for it in outputs if it.get("name") == "stdout"]
    assert "vkrun-race" in race and "racy:14" in race and "racy:17" in race
    profile, report, table = [
        it.data["text/html"] for it in outputs if "text/html" in it.get("data", ())
    ]
    assert "tiled" in profile and "svg" in report and table.count("reference") == 4
    assert outputs[-1].data["text/plain"].startswith("Kernel('tiled'")


def test_the_programs_of_the_manual_run_and_print_what_they_say(script, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for page in ("README.md", "docs/python.md"):
        # A block that is marked `py` needs more than this test has.
        program = "".join(
            re.findall(
                r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
            )
        )
        promised = re.findall(r"^print\(.*\)  # (.*)", program, re.MULTILINE)
        assert promised and script(program).splitlines() == promised
