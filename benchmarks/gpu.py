"""Checks and times the CUDA path within eight minutes, and fills one folder. See ci/gpu.

Each step runs in a process of its own under a time limit, so a hang or a crash loses only that.
The folder gets the results, every step's whole output, and the input of each step that failed.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from time import perf_counter

from . import gpu_steps

SECONDS = 470
SANITIZERS = "memcheck", "racecheck", "synccheck"


def steps(options: argparse.Namespace) -> list[tuple[str, list[str], int]]:
    """Return each step's name, command and most seconds, the most informative first."""
    flags = ["--rehearse"] * options.rehearse + [f"--data={options.data}"] * bool(options.data)
    flags.append(f"--out={options.out}")

    def own(name: str) -> list[str]:
        return [sys.executable, "-m", "benchmarks.gpu_steps", name, *flags]

    tests = ["-k", "emulator and test_regression"] if options.rehearse else ["-m", "card"]
    # The other tests import readers and report writers, which a machine with a card may lack.
    tests += [
        f"tests/test_{name}.py" for name in ("cuda", "cuda_host", "cuml", "least_squares", "models")
    ]
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    checks = ["--report-api-errors=no", "--error-exitcode=1"]
    profiler = [shutil.which("ncu") or "/usr/local/cuda/bin/ncu", "--section=SpeedOfLight"]
    profiler += ["--section=Occupancy", "--section=InstructionStats", "--section=WarpStateStats"]
    profiler += ["--kernel-name=regex:Job", "--launch-count=30"]
    return [
        ("doctor", own("doctor"), 90),
        ("tests", [sys.executable, "-m", "pytest", "-q", "--tb=short", *tests], 110),
        *((name, own(name), 60) for name in gpu_steps.BENCHMARKS),
        *(
            (
                tool,
                [sanitizer, f"--tool={tool}", *checks] * (not options.rehearse) + own("tour"),
                35,
            )
            for tool in SANITIZERS
        ),
        ("counters", profiler * (not options.rehearse) + own("generation"), 40),
    ]


def run(command: list[str], seconds: float) -> dict:
    started = perf_counter()
    try:
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
            start_new_session=True,
        )  # fmt: skip
    except FileNotFoundError as error:
        return {"outcome": "missing", "output": str(error)}
    try:
        output, _ = process.communicate(timeout=seconds)
        outcome = "failed" if process.returncode else "passed"
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        output, outcome = process.communicate()[0], "timed out"
    result = {"outcome": outcome, "seconds": round(perf_counter() - started, 1), "figures": {}}
    others = []
    for line in output.splitlines():
        if line.startswith(gpu_steps.MARK):
            result["figures"] |= json.loads(line.removeprefix(gpu_steps.MARK))
        else:
            others.append(line)
    return result | {"output": "\n".join(others)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/gpu", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(".benchmarks/gpu"))
    parser.add_argument("--data", help="a folder with wheat_traits.csv and dry_bean.csv")
    parser.add_argument("--rehearse", action="store_true", help="emulate the card, on tiny inputs")
    parser.add_argument("--only", nargs="+", metavar="STEP", help="run only these steps")
    options, deadline, results = parser.parse_args(), perf_counter() + SECONDS, {}
    options.out.mkdir(parents=True, exist_ok=True)
    (log := options.out / "output.txt").write_text("")
    chosen = [step for step in steps(options) if not options.only or step[0] in options.only]
    for place, (name, command, seconds) in enumerate(chosen, 1):
        left = deadline - perf_counter() - 15 * (len(chosen) - place)  # so that each gets a turn
        result = results[name] = run(command, max(1, min(seconds, left)))
        with log.open("a") as file:
            print(f"==== {name}", output := result.pop("output"), sep="\n", file=file)
        everything = {"emulated": options.rehearse, **results}
        (options.out / "results.json").write_text(json.dumps(everything, indent=1))
        print(f"{name}: {result['outcome']} {json.dumps(result.get('figures', ''))}", flush=True)
        if result["outcome"] != "passed":
            print(output[-1500:], flush=True)
    print(f"Wrote {options.out}")
    return not results or any(result["outcome"] != "passed" for result in results.values())


if __name__ == "__main__":
    sys.exit(main())
