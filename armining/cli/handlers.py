"""The execution of each validated command."""

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy from rich.console import RenderableType

from armining.cli import commands
from armining.cli.log_output import display_log
from armining.errors import OutputError
from armining.options.comparison_options import ComparisonOptions
from armining.options.declarations import (
    EngineOptions,
    InputOptions,
    Options,
    OutputOptions,
    RuleOptions,
    ViewOptions,
)
from armining.options.recommendation_options import BacktestOptions, RecommendationOptions
from armining.options.sequence_options import SequenceColumnOptions, SequenceOptions
from armining.presentation.formatting import escape_control_characters, format_count
from armining.redaction import redact_credentials
lazy from armining.api.comparison import compare_with_options
lazy from armining.api.engine_selection import EngineSelector
lazy from armining.api.loading import load_model
lazy from armining.api.mining import mine_with_options
lazy from armining.api.model import Model
lazy from armining.api.profiling import profile_with_options
lazy from armining.api.sequence_mining import mine_sequences_with_options
lazy from armining.cli.spark_session import open_command_session
lazy from armining.execution.tasks import TaskContext
lazy from armining.kernels.compilation import get_cache_directory
lazy from armining.persistence.output_partitions import NoResultError
lazy from armining.persistence.saved_tables import SavedTables
lazy from armining.persistence.stores import ResultStore, resolve_partition
lazy from armining.pipeline.precompilation import precompile_all_kernels
lazy from armining.presentation.backtest_summary import render_backtest
lazy from armining.presentation.exports.exporter import export_rules
lazy from armining.presentation.report.html_report import write_report
lazy from armining.presentation.rule_queries import drop_specialized_rules
lazy from armining.presentation.rule_sources import RuleSource, create_rule_source
lazy from armining.presentation.summaries import summarize_run
lazy from armining.presentation.terminal import (
    build_summary_table,
    print_lines,
    render_changes,
    render_selection,
    render_top_rules,
)

_SUMMARY_RULE_COUNT = 10
_SUMMARY_CANDIDATE_COUNT = 1000  # the top rules, from which those of the summary are selected

type Renderables = list[RenderableType]


class _Context:
    """The engine selector and the start time of one command. `stack` stops Spark, if it was started."""

    def __init__(self, command: commands.DataCommand, stack: ExitStack) -> None:
        self._engine_name = command.engine
        self.start_time = time.perf_counter()
        self.selector = EngineSelector(
            session_factory=functools.cache(lambda: stack.enter_context(open_command_session(command))),
            spark_reason=command.find_spark_reason(),
            locations=tuple(command.result_locations.values()),
        )

    def open_store(self, location: str | None, partition: str | None) -> ResultStore:
        return self.selector.open_store(str(location), partition, self._engine_name)


def run_command(command: commands.Command) -> None:
    """Execute `command`, and print its output once the progress line is removed and Spark has stopped."""
    with display_log(is_quiet=command.quiet, is_verbose=command.verbose), ExitStack() as stack:
        if isinstance(command, commands.DataCommand):
            lines = _HANDLERS[type(command)](command, _Context(command, stack))
        else:
            lines = _run_compile()
    if lines:
        print_lines(lines)


def _run_mine(command: commands.Mine, context: _Context) -> Renderables:
    overwrites_result = _validate_target(command, context)
    options = command.extract_options(Options)
    with mine_with_options(command.input, options, context.selector, overwrites_result) as model:
        model.save(command.output, command.overwrite, command.output_partition)
    return _summarize_saved_rules(command, context)


def _run_sequences(command: commands.Sequences, context: _Context) -> Renderables:
    overwrites_result = _validate_target(command, context)
    options = command.extract_options(SequenceOptions)
    with mine_sequences_with_options(command.input, options, context.selector, overwrites_result) as model:
        model.save(command.output, command.overwrite, command.output_partition)
    return _summarize_saved_rules(command, context)


def _run_rules(command: commands.Rules, context: _Context) -> Renderables:
    changes: dict[str, Any] = {"output_partition": None}
    changes |= command.get_explicit_options(RuleOptions) | command.get_explicit_options(OutputOptions)
    with _load_model(command, context) as loaded_model, loaded_model.with_rules(**changes) as model:
        model.save(command.output, command.overwrite, command.output_partition)
    return _summarize_saved_rules(command, context)


def _run_recommend(command: commands.Recommend, context: _Context) -> Renderables:
    options = command.get_explicit_options(RecommendationOptions)
    options |= command.get_explicit_options(SequenceColumnOptions)
    options |= command.get_explicit_options(InputOptions)
    with _load_model(command, context) as model:
        target = command.output, command.overwrite, command.output_partition
        model.save_recommendations(command.input, *target, run_id=command.run_id, **options)
    if command.quiet:
        return []
    saved_tables = context.open_store(command.output, command.output_partition).open_tables()
    basket_count, served_count = _count_served_baskets(saved_tables)
    noun = "sequence" if model.summary["kind"] == "sequences" else "basket"
    summary_lines = [
        (
            "Read",
            format_count(basket_count, noun),
        ),
        ("Found", f"recommendations for {served_count:,} of them"),
    ]
    return _summarize_output(command, context, "recommendations to ", summary_lines)


def _run_evaluate(command: commands.Evaluate, context: _Context) -> Renderables:
    options = command.get_explicit_options(InputOptions)
    with _load_model(command, context) as model:
        target = command.output, command.overwrite, command.output_partition
        model.save_evaluation(command.input, *target, run_id=command.run_id, **options)
    return _summarize_saved_rules(command, context)


def _run_backtest(command: commands.Backtest, context: _Context) -> Renderables:
    options = command.get_explicit_options(BacktestOptions) | command.get_explicit_options(InputOptions)
    engine_options, partition = command.extract_options(EngineOptions), command.model_partition
    with load_model(
        str(command.model), partition, engine_options, context.selector, "model_partition"
    ) as model:
        table = model.backtest_to_arrow(command.input, **options)
    return render_backtest(table, command.k, model.options.min_confidence)


def _run_compare(command: commands.Compare, context: _Context) -> Renderables:
    _validate_target(command, context)
    options = command.extract_options(ComparisonOptions)
    with compare_with_options(command.baseline, command.current, options, context.selector) as comparison:
        comparison.save(command.output, command.overwrite, command.output_partition)
    if command.quiet:
        return []
    source = _open_rules(command.output, command.output_partition, context)
    summary = _summarize_output(command, context, "", summarize_run(source.manifest))
    return [*summary, "", *render_changes(source, ViewOptions.model_construct(top=_SUMMARY_RULE_COUNT))]


def _run_profile(command: commands.Profile, context: _Context) -> Renderables:
    return [profile_with_options(command.input, command.extract_options(Options), context.selector)]


def _run_show(command: commands.Show, context: _Context) -> Renderables:
    return render_top_rules(_open_rules(command.model, command.output_partition, context), command)


def _run_report(command: commands.Report, context: _Context) -> Renderables:
    source = _open_rules(command.model, command.output_partition, context)
    rules, match_count = write_report(source, command, command.output, overwrite=command.overwrite)
    prefix = f"{len(rules):,} of " if len(rules) < match_count else ""
    return _summarize_output(command, context, f"{prefix}{format_count(match_count, 'rule')} to ")


def _run_export(command: commands.Export, context: _Context) -> Renderables:
    source = _open_rules(command.model, command.output_partition, context)
    rule_count = export_rules(source, command, command.output, overwrite=command.overwrite)
    return _summarize_output(command, context, f"{format_count(rule_count, 'rule')} to ")


def _run_compile() -> Renderables:
    cache_directory = get_cache_directory()
    if cache_directory is None:
        raise OutputError("No kernel cache directory is writable: set NUMBA_CACHE_DIR to one that is.")
    precompile_all_kernels()
    return [str(cache_directory)]


# Each handler executes its command, and returns what to print on standard output.
_HANDLERS: dict[type[commands.Command], Callable[[Any, _Context], Renderables]] = {
    commands.Mine: _run_mine,
    commands.Sequences: _run_sequences,
    commands.Rules: _run_rules,
    commands.Recommend: _run_recommend,
    commands.Evaluate: _run_evaluate,
    commands.Backtest: _run_backtest,
    commands.Compare: _run_compare,
    commands.Profile: _run_profile,
    commands.Show: _run_show,
    commands.Report: _run_report,
    commands.Export: _run_export,
}


def _validate_target(command: commands.PublishCommand, context: _Context) -> bool:
    """Return whether the output contains a result that `command` will overwrite. Raise if it may not."""
    store = context.open_store(command.output, command.output_partition)
    return store.validate_target(command.result_type, command.overwrite)


def _load_model(command: commands.DerivedOutputCommand, context: _Context) -> Model:
    """Load `model_partition`, else `output_partition` if the model has it, else the unpartitioned model."""
    _validate_target(command, context)
    options = command.extract_options(EngineOptions)

    def load_partition(partition: str | None) -> Model:
        return load_model(str(command.model), partition, options, context.selector, "model_partition")

    if command.model_partition is None and command.output_partition is not None:
        with suppress(NoResultError):
            return load_partition(command.output_partition)
    return load_partition(command.model_partition)


def _open_rules(location: str | None, partition: str | None, context: _Context) -> RuleSource:
    partition = resolve_partition(partition, functools.partial(context.open_store, location))
    return create_rule_source(context.open_store(location, partition).open_tables())


def _count_served_baskets(saved_tables: SavedTables) -> tuple[int, int]:
    """Return the number of saved baskets, and of those with at least one recommendation."""
    batches = saved_tables.get_table("recommendations").read_batches()
    counts = batches.map_partitions(_count_partition).collect_records()
    return sum(basket_count for basket_count, _ in counts), sum(served_count for _, served_count in counts)


def _count_partition(_: TaskContext, batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, int]]:
    basket_count = served_count = 0
    for batch in batches:
        basket_count += len(batch)
        served_count += pc.greater(pc.list_value_length(batch["recommendations"]), 0).true_count
    yield basket_count, served_count


def _summarize_saved_rules(command: commands.PublishCommand, context: _Context) -> Renderables:
    """Return the statistics and the top rules of the result that `command` has just saved."""
    if command.quiet:
        return []
    source = _open_rules(command.output, command.output_partition, context)
    rule_lines = ["", *_render_summary_rules(source)] if source.manifest.options.get("rules", True) else []
    return [*_summarize_output(command, context, "", summarize_run(source.manifest)), *rule_lines]


def _render_summary_rules(source: RuleSource) -> Renderables:
    """Render the top rules without their redundant specializations, which dominate on dense data."""
    query = source.build_query(ViewOptions.model_construct())
    selection = source.select_rules(query, _SUMMARY_CANDIDATE_COUNT)
    rules, dropped_count = drop_specialized_rules(selection.rules, _SUMMARY_RULE_COUNT)
    lines = render_selection(source, query, selection._replace(rules=rules))
    if dropped_count:
        lines.append(
            f"Not shown: {format_count(dropped_count, 'rule')} with a longer antecedent and no higher "
            "confidence. --non-redundant drops such rules."
        )
    return lines


def _summarize_output(
    command: commands.OutputCommand,
    context: _Context,
    prefix: str,
    summary_lines: Iterable[tuple[str, str]] = (),
) -> Renderables:
    """Return `summary_lines`, and a line with `prefix`, the output location and the elapsed time."""
    if command.quiet:
        return []
    partition = command.output_partition if isinstance(command, commands.PublishCommand) else None
    location = redact_credentials(command.output) + (f" ({partition})" if partition else "")
    text = f"{prefix}{location} in {time.perf_counter() - context.start_time:.1f} s"
    return [build_summary_table([*summary_lines, ("Wrote", escape_control_characters(text))])]
