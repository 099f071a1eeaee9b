"""The options of each command. A command's docstring is its help text; a base class's is a heading."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field

from armining.errors import ArminingError, suggest_similar_file
from armining.options.comparison_options import ChangeOptions, ComparisonOptions
from armining.options.declarations import (
    BaseOptions,
    BinningOptions,
    EncodingOptions,
    EngineOptions,
    InputOptions,
    Options,
    OutputOptions,
    RuleOptions,
    SearchOptions,
    ViewOptions,
)
from armining.options.field_types import Location
from armining.options.input_options import EngineName
from armining.options.recommendation_options import BacktestOptions, RecommendationOptions
from armining.options.sequence_options import (
    SequenceColumnOptions,
    SequenceConstraintOptions,
    SequenceOptions,
)
lazy from armining.api.engine_selection import EngineSelector
lazy from armining.persistence.targets import requires_spark
lazy from armining.presentation.output_files import detect_export_format, validate_output_file

_SCHEME_PREFIX = re.compile(r"[a-zA-Z][\w+.-]+:")
_MASTER_URL = re.compile(r"local(\[(\*|[1-9]\d*)(, *\d+)?\])?|local-cluster\[.+\]|yarn|\w+://.+")
_GLOB_CHARACTER = re.compile(r"[*?\[{]")
_INPUT_LOCATION_OPTIONS = ("input", "baseline", "current", "model", "hierarchy", "labels", "item_supports")
_CLUSTER_VARIABLES = ("HADOOP_CONF_DIR", "SPARK_CONF_DIR", "SPARK_REMOTE")


def is_spark_submit() -> bool:
    """Return whether spark-submit started this process, and so determines the master and the settings."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _exists_locally(location: str) -> bool:
    """Return whether the path `location` exists or, for a glob, the directory before its first wildcard."""
    wildcard = _GLOB_CHARACTER.search(location)
    return os.path.lexists(Path(location[: wildcard.end()]).parent if wildcard else location)


class Command(BaseOptions):
    """Logging"""

    positional_arguments: ClassVar[tuple[str, ...]] = ()

    quiet: bool = Field(default=False, description="Print no progress, notices or closing summary.")
    verbose: bool = Field(default=False, description="Print each stage, and Spark's log.")

    def get_explicit_options(self, section: type[BaseOptions]) -> dict[str, Any]:
        """Return the options of `section` that the user set."""
        return {name: getattr(self, name) for name in section.model_fields if name in self.model_fields_set}

    def extract_options[Section: BaseOptions](self, section: type[Section]) -> Section:
        """Return the options of `section`. They are already validated, so its validator is not built."""
        return section.model_construct(**self.get_explicit_options(section))


class DataCommand(Command):
    """Engine"""

    engine: EngineName = "auto"
    master: str | None = Field(
        default=None,
        description="A Spark master URL, or `sc://host:port` for Spark Connect. It selects the Spark engine.",
    )
    spark_conf: dict[str, Annotated[str | int | float | bool, Field(union_mode="left_to_right")]] = Field(
        default={},
        description="Settings of the session that the command starts. They select the Spark engine.",
    )

    @property
    def input_locations(self) -> dict[str, str]:
        """The paths and tables that the command reads, by option name."""
        values = {name: getattr(self, name, None) for name in _INPUT_LOCATION_OPTIONS}
        return {name: value for name, value in values.items() if isinstance(value, str)}

    @property
    def result_locations(self) -> dict[str, str]:
        """The saved results that the command reads or writes, by option name."""
        return {name: location for name, location in self.input_locations.items() if name == "model"}

    def is_local_path(self, location: str) -> bool:
        """Return whether `location` is certainly local. Spark may resolve a path with no scheme on HDFS."""
        if _SCHEME_PREFIX.match(location):
            return False
        return self.engine == "local" or not (
            is_spark_submit()
            or any(name in os.environ for name in _CLUSTER_VARIABLES)
            or not (self.master or "local").startswith("local")
            or "spark.hadoop.fs.defaultFS" in self.spark_conf
        )

    def find_spark_reason(self) -> str | None:
        """Return why this command line requires Spark, or None. `EngineSelector` detects other reasons."""
        if self.master or self.spark_conf:
            return f"{'master' if self.master else 'spark_conf'} is set"
        for name, location in self.input_locations.items():
            is_ambiguous = not (self.is_local_path(location) or _SCHEME_PREFIX.match(location))
            if is_ambiguous and not _exists_locally(location):
                return f"{name}={location!r} is not on this machine, and a cluster is configured"
        return None

    def iter_conflicts(self) -> Iterator[str]:
        yield from super().iter_conflicts()
        if self.master is not None and not _MASTER_URL.fullmatch(self.master):
            yield f"master={self.master!r}: give local[4], yarn, or a spark://, k8s:// or sc:// URL."
        for name in ("master", "spark_conf"):
            if self.engine == "local" and getattr(self, name):
                yield f"{name} configures Spark, but engine='local': omit one of them."
        for name, location in self.result_locations.items():
            if self.engine == "local" and requires_spark(location):
                yield f"{name}={location!r} requires Spark, but engine='local': use engine='auto' or 'spark'."
        for name in self.positional_arguments:
            if getattr(self, name) is None:
                yield f"{name.upper()} is missing: give it after the command, or as {name} in the job file."
        for name, location in self.input_locations.items():
            is_literal_path = self.is_local_path(location) and not _GLOB_CHARACTER.search(location)
            if is_literal_path and not os.path.lexists(location):
                yield f"{name}={location!r} does not exist.{suggest_similar_file(Path(location))}"


class InputArgument(BaseOptions):
    """Arguments"""

    input: Location | None = Field(
        default=None, description="A file, a directory, a glob, or `table:db.name`."
    )


class ComparedArguments(BaseOptions):
    """Arguments"""

    baseline: Location | None = Field(
        default=None, description="The earlier period, or the reference segment."
    )
    current: Location | None = Field(default=None, description="The input that is compared with BASELINE.")


class ModelArgument(BaseOptions):
    """Arguments"""

    model: Location | None = Field(default=None, description="The output of `armining mine` or `rules`.")


class OutputCommand(DataCommand):
    """Output"""

    output: Location = Field(default="", description="The location of the result. Required.")
    overwrite: bool = Field(default=False, description="Replace an existing result.")

    def iter_conflicts(self) -> Iterator[str]:
        yield from super().iter_conflicts()
        if not self.output:
            yield "--output is missing: give the location of the result."
            return
        try:
            self.validate_output()
        except ArminingError as error:
            yield str(error)

    def validate_output(self) -> None:
        """Raise for any problem with `output` that is detectable without starting an engine."""
        validate_output_file(self.output, overwrite=self.overwrite)


class PublishCommand(OutputCommand, OutputOptions):
    result_type: ClassVar[str] = "model"

    @property
    def result_locations(self) -> dict[str, str]:
        return super().result_locations | {"output": self.output}

    def validate_output(self) -> None:
        if self.is_local_path(self.output) and os.path.lexists(self.output):
            store = EngineSelector().open_store(self.output, self.output_partition, "local")
            store.validate_target(self.result_type, self.overwrite)


class DerivedOutputCommand(PublishCommand, ModelArgument):
    """Output"""

    model_partition: str | None = Field(
        default=None,
        description="The output partition of MODEL to read, or latest. By default `output_partition`, if "
        "MODEL has it.",
    )


class ApplyModelCommand(DerivedOutputCommand, InputOptions, InputArgument):
    positional_arguments = ("model", "input")

    def iter_conflicts(self) -> Iterator[str]:
        yield from super().iter_conflicts()
        is_same_partition = self.model_partition in (None, self.output_partition)
        is_same_path = (
            self.model and self.output and Path(self.model).resolve() == Path(self.output).resolve()
        )
        if is_same_path and is_same_partition:
            yield f"output={self.output!r} is the model itself, which would be lost: choose another output."


class ViewCommand(DataCommand, ViewOptions, ModelArgument):
    """Choosing rules"""

    positional_arguments = ("model",)

    output_partition: str | None = Field(
        default=None,
        description="The output partition of MODEL to read, such as run_date=2027-01-02, or latest.",
    )


class ModelPartitionArgument(ModelArgument):
    """Arguments"""

    model_partition: str | None = Field(
        default=None, description="The output partition of MODEL to read, or latest."
    )


class Mine(PublishCommand, Options, InputArgument):
    """Find the frequent itemsets and the rules of a set of baskets."""

    positional_arguments = ("input",)


class Sequences(PublishCommand, SequenceOptions, InputArgument):
    """Find the frequent sequential patterns and the rules of a set of sequences."""

    positional_arguments = ("input",)
    result_type = "sequences"


class Rules(DerivedOutputCommand, RuleOptions, EngineOptions):
    """Generate other rules from a saved model, without mining again."""

    positional_arguments = ("model",)


class Recommend(ApplyModelCommand, RecommendationOptions, SequenceColumnOptions):
    """Rank the items that each basket lacks, by a model's rules."""

    result_type = "recommendations"


class Evaluate(ApplyModelCommand):
    """Count and measure a model's rules on other baskets."""

    result_type = "evaluation"


class Backtest(DataCommand, BacktestOptions, InputOptions, InputArgument, ModelPartitionArgument):
    """Measure how often a model's recommendations find an item that is hidden from a basket."""

    positional_arguments = ("model", "input")


class Compare(PublishCommand, ComparisonOptions, ComparedArguments):  # type: ignore[misc]
    """Find the rules that are new, gone, stronger or weaker between two sets of baskets."""

    positional_arguments = ("baseline", "current")
    result_type = "comparison"


class Profile(DataCommand, BinningOptions, InputOptions, InputArgument):
    """Describe a set of baskets, to help choose the thresholds."""

    positional_arguments = ("input",)


class Show(ViewCommand):
    """Print a model's top rules."""


class Report(OutputCommand, ViewCommand):
    """Write a model's rules as one interactive HTML file."""


class Export(OutputCommand, ViewCommand):
    """Write a model's rules as a .csv, .xlsx or .pmml file."""

    def validate_output(self) -> None:
        detect_export_format(self.output)
        super().validate_output()


class Compile(Command):
    """Compile all kernels in advance, and print the cache directory."""


COMMANDS: dict[str, type[Command]] = {
    command.__name__.lower(): command
    for command in (
        Mine,
        Sequences,
        Rules,
        Recommend,
        Evaluate,
        Backtest,
        Compare,
        Profile,
        Show,
        Report,
        Export,
        Compile,
    )
}

# An option is listed under the heading of the first of these classes that has it.
_SECTIONS = (
    *(
        ModelArgument,
        InputArgument,
        ComparedArguments,
        ModelPartitionArgument,
        Command,
        EngineOptions,
        DataCommand,
    ),
    *(
        OutputCommand,
        OutputOptions,
        DerivedOutputCommand,
        RecommendationOptions,
        BacktestOptions,
        ChangeOptions,
        SequenceColumnOptions,
        SequenceConstraintOptions,
    ),
    *(InputOptions, BinningOptions, EncodingOptions, SearchOptions, RuleOptions, ViewOptions, ViewCommand),
)
_LAST_HEADINGS = (DataCommand.__doc__, Command.__doc__)


def rank_heading(heading: str) -> int:
    """Return a sort key that moves the headings that most commands share to the end."""
    return _LAST_HEADINGS.index(heading) if heading in _LAST_HEADINGS else -1


def group_options_by_section(command: type[Command]) -> dict[str, list[str]]:
    """Return the option names of `command` under each heading, in the order of the help."""
    heading_by_option: dict[str, str] = {}
    for section in _SECTIONS:
        for name in section.model_fields if issubclass(command, section) else ():
            if command.accepts_option(name):
                heading_by_option.setdefault(name, str(section.__doc__))
    return {
        heading: [name for name in heading_by_option if heading_by_option[name] == heading]
        for heading in sorted(dict.fromkeys(heading_by_option.values()), key=rank_heading)
    }
