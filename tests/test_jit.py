"""Compiled kernels."""

import os
import subprocess
import sys


def test_kernels_give_the_same_bits_when_newly_compiled_and_when_cached(tmp_path):
    script = """
import hashlib
from cvi_batch.imaging.photo import Photo
from cvi_batch.methods.fisher import Fisher
from cvi_batch.methods.lrpm import Lrpm
from cvi_batch.methods.semantic import Semantic
from cvi_batch.methods.symbolic import Symbolic
from cvi_batch.synthetic.drawing import draw_leg

for method, count in ((Semantic(), 30), (Fisher(descriptor="sift"), 5), (Lrpm(), 5), (Symbolic(), 5)):
    found = [method.describe(Photo(draw_leg(n % 5 + 1, n).pixels)).features.tobytes() for n in range(count)]
    print(method.name, hashlib.sha256(b"".join(found)).hexdigest())
"""
    command, environment = [sys.executable, "-c", script], os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    new, cached = (subprocess.check_output(command, env=environment, text=True) for _ in range(2))
    assert any(tmp_path.iterdir())
    assert new == cached
