"""The Spark session of a command. Modules are imported and kernels are loaded while its JVM starts."""

import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from typing import Any

from armining.cli.commands import DataCommand, Mine, ViewCommand, is_spark_submit
from armining.options.declarations import Options
from armining.spark.launcher import LaunchOptions, open_session
lazy from armining.pipeline.precompilation import precompile_kernels

log = logging.getLogger("armining")

_SMALL_INPUT_BYTES = 32 << 20  # a run on less ends before it benefits from the JVM's optimizing compiler


@contextmanager
def open_command_session(command: DataCommand) -> Iterator[Any]:
    """Yield the SparkSession of `command`."""
    preload_thread = Thread(target=_preload_code, args=[command], daemon=True)
    with open_session(build_launch_options(command), before_start=preload_thread.start) as spark:
        if preload_thread.is_alive():
            log.info("prepare kernels", extra={"step": "prepare kernels"})
            preload_thread.join()
        yield spark


def build_launch_options(command: DataCommand) -> LaunchOptions:
    input_locations = command.input_locations.values()
    return LaunchOptions(
        master=command.master,
        spark_conf={name: str(value) for name, value in command.spark_conf.items()},
        is_spark_submit=is_spark_submit(),
        is_verbose=command.verbose,
        uses_catalog=any(
            location.startswith("table:")
            for location in (*input_locations, *command.result_locations.values())
        ),
        is_small_input=all(command.is_local_path(path) and _is_small(Path(path)) for path in input_locations),
    )


def _is_small(path: Path) -> bool:
    byte_count = 0
    for file in [path] if path.is_file() else path.rglob("*"):
        byte_count += file.lstat().st_size
        if byte_count > _SMALL_INPUT_BYTES:
            return False
    return path.exists()


def _preload_code(command: DataCommand) -> None:
    if isinstance(command, Mine):
        precompile_kernels(command.extract_options(Options))
    elif not isinstance(command, ViewCommand):
        for module_name in ("armining.api.mining", "armining.pipeline.input_reading"):
            importlib.import_module(module_name)
