"""Makes a checkout's top-level ``kernels/`` folder importable as ``gpusvm.kernels``.

An installed copy has the real package in this place, and Python prefers that to this file.
"""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parent.parent / "kernels")]
