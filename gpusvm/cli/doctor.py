"""The ``doctor`` command: what this machine offers, and how to get what it lacks."""

import platform
import re
import shutil
import subprocess
import sys
from importlib import import_module, metadata
from typing import Any

from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

from gpusvm.devices import NoCardError, n_threads, open_device
from gpusvm.devices.cuda import open_cupy
from gpusvm.engine.placement import verdict

LIBRARIES = "gpusvm", "numpy", "numba", "scipy", "scikit-learn", "pandas"
CUML_NEEDS = "Linux, a driver for CUDA 13, Numba below 0.65, and so Python 3.14 or earlier"
VECTORS = "avx512f", "avx2", "fma", "avx", "sse4.2", "sve", "neon"


def _version(name: str) -> str | None:
    return next((found.version for found in metadata.distributions(name=name)), None)


def _driver_cuda() -> int | None:
    """Return the newest major version of CUDA that the driver runs, without needing CuPy."""
    if not shutil.which("nvidia-smi"):
        return None
    shown = subprocess.run(["nvidia-smi"], capture_output=True, text=True).stdout
    match = re.search(r"CUDA (?:\w+ )?Version\s*:\s*(\d+)", shown)
    return int(match[1]) if match else None


def _library(module: str, requirement: str) -> dict[str, Any]:
    try:
        return {"version": import_module(module).__version__}
    except Exception as error:  # a broken install can raise anything
        missing = isinstance(error, ModuleNotFoundError) and error.name == module
        problem = "not installed" if missing else f"cannot be imported: {error}"
        return {"version": None, "problem": problem, "install": f'pip install "{requirement}"'}


def _cards() -> list[dict[str, Any]]:
    cupy, n_cards = open_cupy()
    cards = []
    for index in range(n_cards):
        name = cupy.cuda.runtime.getDeviceProperties(index)["name"].decode()
        with cupy.cuda.Device(index) as card:
            found = {"capability": card.compute_capability, "memory_bytes": card.mem_info[1]}
        try:
            fault = verdict(open_device(f"cuda:{index}"))
        except NoCardError as error:
            fault = str(error)
        cards.append({"device": f"cuda:{index}", "name": name, **found, "fault": fault})
    return cards


def examine() -> dict[str, Any]:
    """Return what ``--json`` prints."""
    driver, features = _driver_cuda(), get_host_cpu_features()
    major = 12 if driver == 12 else 13
    try:
        cards = _cards()
    except NoCardError:
        cards = []
    return {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "versions": {name: _version(name) for name in LIBRARIES},
        "cpu": get_host_cpu_name(),
        "n_cores": n_threads(None),
        "vector_instructions": [name for name in VECTORS if features.get(name)],
        "driver_cuda": driver,
        "cupy": _library("cupy", f"cupy-cuda{major}x[ctk]>=14.0.1"),
        "cuml": _library("cuml", "cuml-cu13>=26.10") if sys.platform == "linux" else None,
        "cards": cards,
    }


def _describe_library(found: dict[str, Any] | None, purpose: str) -> str:
    if found is None:
        return "not for this system"
    return found["version"] or f"{found['problem']}. {purpose}: {found['install']}"


def describe(result: dict[str, Any]) -> str:
    versions = ", ".join(
        f"{name} {v or '(not installed)'}" for name, v in result["versions"].items()
    )
    vectors = ", ".join(result["vector_instructions"]) or "no known vector instructions"
    driver = result["driver_cuda"]
    lines = [
        f"Python   {result['python']} on {result['platform']}",
        f"Packages {versions}",
        f"CPU      {result['cpu']}, {result['n_cores']} cores, {vectors}",
        f"Driver   {f'NVIDIA, for CUDA {driver}' if driver else 'no NVIDIA driver was found'}",
        f"CuPy     {_describe_library(result['cupy'], 'To use an NVIDIA card')}",
        f"cuML     {_describe_library(result['cuml'], 'It is optional')}",
        *([] if (result["cuml"] or {}).get("version") else [f"         It needs {CUML_NEEDS}."]),
    ]
    for card in result["cards"]:
        outcome = f"not usable: {card['fault']}" if card["fault"] else "self-check passed"
        size = f"{card['memory_bytes'] / 2**30:.0f} GiB"
        lines.append(
            f"{card['device']:8} {card['name']}, {size}, sm_{card['capability']}: {outcome}"
        )
    if not result["cards"]:
        lines.append("Cards    none in use, so no self-check was run. Everything runs on the CPU.")
    return "\n".join(lines)
