"""Tests and their subprocesses run under the validation layer, whose findings are exceptions."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("VKRUN_VALIDATE", "core,sync")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def script(tmp_path):
    """Runs a program in a new interpreter, and gives what it printed. It must end well."""

    def run(program, **environment):
        path = tmp_path / "program.py"
        path.write_text(textwrap.dedent(program).lstrip())
        paths = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
        done = subprocess.run(
            [sys.executable, path],
            capture_output=True,
            text=True,
            check=False,
            timeout=300,
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": paths} | environment,
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stdout
        return done.stdout

    return run
