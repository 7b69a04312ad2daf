"""The interpreter accepts code that the compiler refuses, so the kernels are compiled as well."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lapwave.kernels

pytestmark = pytest.mark.triton


def test_every_kernel_compiles_for_both_architectures(triton_device, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    # The checks read the PTX. Line tables, and the assembler's optimising of that PTX, only take time.
    environment |= {"TRITON_DISABLE_LINE_INFO": "1", "DISABLE_PTXAS_OPT": "1"}
    script = Path(__file__).with_name("compile_all.py")
    run = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    builds = [json.loads(line) for line in run.stdout.splitlines()]

    sources = (Path(lapwave.kernels.__file__).parent / "gpu").glob("*.py")
    names = {name for path in sources for name in re.findall(r"@kernel\ndef (\w+)", path.read_text("utf-8"))}
    names.add("messages")  # This one is generated.
    built = {(build["name"], build["target"]) for build in builds if build["bytes"]}
    assert built == {(name, target) for name in names for target in ("sm_80", "sm_90")}

    for build in builds:
        name, instructions = build["name"], " ".join(build["instructions"])
        assert not re.search(r"\b(atom|red)\.", instructions), f"{name} uses atomics"
        if build["dtype"] != "torch.float64":
            assert not re.search(r"\b(add|mul|fma)\S*\.f64", instructions), f"{name} computes in float64"
        if build["dtype"] == "torch.float32" and name in ("_spmm", "_attend", "_pull_messages", "_score_pairs"):
            assert "ld.global.v4" in instructions, f"{name} does not read 16 bytes at a time"
