"""The benchmarks are run by hand, so nothing else would notice that a name which they use has moved."""

import subprocess
import sys

from tests.helpers import ROOT


def test_every_benchmark_of_our_own_code_can_be_imported():
    names = [path.stem for path in ROOT.glob("benchmarks/[a-z]*.py") if not path.stem.startswith("peer")]
    assert "speed" in names
    program = "; ".join(f"import benchmarks.{name}" for name in names)
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
