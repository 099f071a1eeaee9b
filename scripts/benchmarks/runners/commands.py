"""The runner of armining's command line, as a whole process."""

import functools
import subprocess
from pathlib import Path
from typing import Any

import armining
from scripts.benchmarks import answers
from scripts.benchmarks.answers import DeferredAnswer
from scripts.benchmarks.workers import RunContext, get_program_path

_JOB_PATH = Path(armining.__file__).parent / "cli" / "job.py"
_COMMANDS_WITHOUT_ENGINE = ("show", "report", "export")


def run_command(
    context: RunContext,
    command_line: str,
    data: Path | None = None,
    expected_status: int = 0,
    has_empty_cache: bool = False,
    **options: Any,
) -> DeferredAnswer | None:
    """Measure a command from its start to its exit.

    Args:
        command_line: The arguments of `armining`, optionally preceded by `spark-submit`. They may contain
            the placeholders DATA, OUTPUT and MODEL. The model is mined from `data` beforehand.
        has_empty_cache: Whether the command gets a new, temporary kernel cache directory.
        **options: The options of whichever command mines. `engine` applies to both commands.
    """
    arguments = command_line.split()
    program = ["spark-submit", _JOB_PATH] if arguments[0] == "spark-submit" else ["armining"]
    arguments = arguments[len(program) - 1 :]
    paths = {"DATA": data, "OUTPUT": context.output_path}
    flags = format_flags(options)
    if "MODEL" in arguments:
        paths["MODEL"] = _mine_model(context.scratch_directory, data, *flags)
        takes_engine = "engine" in options and arguments[0] not in _COMMANDS_WITHOUT_ENGINE
        flags = format_flags({"engine": options["engine"]}) if takes_engine else []
    environment = {"NUMBA_CACHE_DIR": str(context.output_path.parent / "cache")} if has_empty_cache else {}
    context.measure_program(
        *program,
        *(_replace_placeholder(argument, paths) for argument in arguments),
        *flags,
        expected_status=expected_status,
        **environment,
    )
    if arguments[0] == "mine" and expected_status == 0:
        # mlxtend divides two rounded supports, so its confidence can differ in the last bit.
        return lambda: answers.checksum_result(context.output_path, rule_column="support_count")
    return None


def format_flags(options: dict[str, Any]) -> list[str]:
    """Return the command-line flags for the Python `options`."""
    flags = []
    for option_name, value in options.items():
        name = option_name.replace("_", "-")
        if isinstance(value, bool):
            flags.append(f"--{name}" if value else f"--no-{name}")
        else:
            flags += [f"--{name}={element}" for element in (value if isinstance(value, list) else [value])]
    return flags


@functools.cache
def _mine_model(scratch_directory: Path, data: Path, *flags: str) -> Path:
    path = scratch_directory / f"model-{hash((data, flags))}"
    subprocess.run([get_program_path("armining"), "mine", data, "--output", path, *flags], check=True)
    return path


def _replace_placeholder(argument: str, paths: dict[str, Path | None]) -> str:
    stem, dot, suffix = argument.partition(".")
    return f"{paths.get(stem, stem)}{dot}{suffix}"
