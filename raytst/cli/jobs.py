"""The commands as Ray jobs: results outlive the job, and a sweep needs no arguments."""

import os
import sys
from pathlib import Path
from typing import Any

import typer.main

from raytst import cli
from raytst.cli.training import DEMO_SETTINGS, unused

_OUTPUTS = ("--out", "--output")


def main(command: str) -> None:
    cli.main([command, *completed(command, sys.argv[1:])])


def completed(command: str, arguments: list[str]) -> list[str]:
    group: Any = typer.main.get_command(cli.app)
    switches = {
        o
        for p in group.commands[command].params
        if getattr(p, "is_flag", 0)
        for o in (*p.opts, *p.secondary_opts)
    }
    flags: dict[str, str] = {}
    result: list[str] = []
    has_positional = False
    stream = iter(arguments)
    for argument in stream:
        name, equals, value = argument.partition("=")
        if argument in ("--", "-h", "--help"):
            return [*result, argument, *stream]
        if not argument.startswith("--") or name in switches:
            has_positional |= not argument.startswith("--")
            result.append(argument)
            continue
        value = value if equals else next(stream, "")
        flags[name] = _lasting(value) if name in _OUTPUTS else value
        result += [name, flags[name]]

    if command == "sweep" and not has_positional:
        quick = ["--trials", "3", "--trial-budget", "0.5"] * ("--config" not in flags)
        result = [
            "demo",
            *quick,
            *(f"--set={k}={v}" for k, v in DEMO_SETTINGS.items()),
            *result,
        ]
    if command != "transfer" and "--out" not in flags and "--resume" not in result:
        runs = os.environ.get("RAYTST_RUNS") or _lasting("runs")
        result += ["--out", unused(f"{runs}/{command}")]
    return result


def _lasting(path: str) -> str:
    """With --working-dir a job runs in a copy that Ray deletes, so outputs go to HOME instead."""
    in_copy = "runtime_resources" in Path.cwd().parts
    if not in_copy or "://" in path or Path(path).expanduser().is_absolute():
        return path
    return str(Path.home() / "raytst" / path)
