"""How the commands speak: the result on standard output, and all else on standard error."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import isnan
from typing import Any

import typer

from gpusvm.tables.names import printable

from .options import keywords

INTERRUPTED = 130  # the shell's status for Ctrl-C


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def answer(result: dict[str, Any], describe: Callable[[Any], str], as_json: bool) -> None:
    if as_json:  # which has no NaN
        print(
            json.dumps(json.loads(json.dumps(result, default=str), parse_constant=lambda _: None))
        )
    else:
        encoding = sys.stdout.encoding or "utf-8"
        print(printable(describe(result)).encode(encoding, "replace").decode(encoding))


@contextmanager
def plain_messages() -> Iterator[None]:
    """Show warnings and the errors that input can cause as single lines, without tracebacks."""

    def show(message: Any, *_: Any, **__: Any) -> None:
        say(f"Warning: {message}")

    with warnings.catch_warnings():
        warnings.showwarning = show
        try:
            yield
        except typer.Exit:
            raise
        except BrokenPipeError:  # as under `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (ValueError, OSError, MemoryError, RuntimeError) as error:
            say(f"Error: {error}")
            raise typer.Exit(1) from None


def _describe_tuning(result: dict[str, Any]) -> str:
    task = f"{result['n_classes']} classes" if result["n_classes"] else "regression"
    settings = ", ".join(f"{name} = {value:.4g}" for name, value in result["best_params"].items())
    labels = {part: f"{part} {result['metric']}".ljust(14) for part in ("CV", "Test")}
    return (
        "Data           {n_rows:,} rows, {n_features:,} features, {0}\n"
        "Search         {n_evals:,} candidates by {optimizer}, on {device}, in {seconds:.1f} s\n"
        "Best settings  {1}\n"
        "{CV} {cv_score:.4f} ({n_folds} folds)\n"
        "{Test} {test_score:.4f} (95% interval {test_interval[0]:.4f} to {test_interval[1]:.4f}, "
        "{n_test_rows:,} held-out rows)\n"
    ).format(task, settings, **result, **labels)


def run_workflow(
    name: str, arguments: tuple[Any, ...], options: dict[str, Any], as_json: bool
) -> None:
    """Call one of ``gpusvm.studies``' functions with a command's options."""
    with plain_messages(), ExitStack() as stack:
        given = keywords(options)
        if address := given.pop("scheduler", None):
            from gpusvm.sweeps.cluster import connect

            given["client"] = stack.enter_context(connect(address))
        try:
            from gpusvm import studies

            report = getattr(studies, name)(*arguments, **given)
        except KeyboardInterrupt:
            stores = given.get("out") or given.get("resume")
            say("Stopped." + " The same command with --resume goes on from here." * bool(stores))
            raise typer.Exit(INTERRUPTED) from None

        def describe(result: dict[str, Any]) -> str:
            ran = "It ran on {device}, in {seconds:.0f} s.".format(**result)
            lines = (
                [_describe_tuning(result), *report.answer]
                if name == "tune"
                else [*report.answer, ran]
            )
            lines += [
                f"  {value}: {result['metric']} {'none' if isnan(score) else f'{score:.4f}'}"
                for value, score in result.get("held_out_scores", {}).items()
                if "hold_out" in given
            ]
            return "\n".join(
                [*lines, *([f"Report: {given['out'] / 'report.html'}"] if "out" in given else [])]
            )

        answer(report.summary, describe, as_json)
