"""The command line of scripts/generate."""

from pathlib import Path
from typing import Annotated

import pyarrow.parquet as pq
from cyclopts import App, Parameter

from scripts.benchmarks import quest

app = App(name="scripts/generate", version_flags=[])


@app.default
def generate_baskets(
    output_directory: Path,
    /,
    *,
    parameters: Annotated[quest.Quest, Parameter(name="*")] = quest.Quest(),  # noqa: B008
    hierarchy: Path | None = None,
) -> None:
    """Write Quest-style baskets.

    Parameters
    ----------
    output_directory
        The directory to create for the baskets.
    hierarchy
        Also write this Parquet file, with each item's category and department.
    """
    if output_directory.exists():
        raise SystemExit(f"{output_directory} exists: give a new directory.")
    quest.write_baskets(parameters, output_directory)
    if hierarchy:
        pq.write_table(quest.build_hierarchy(parameters), hierarchy)


if __name__ == "__main__":
    app()
