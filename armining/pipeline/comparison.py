"""A comparison: mine two inputs with the same options, then count and test the rules of either in both."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from armining.errors import InputError, OptionError
from armining.execution.resources import open_scope, open_temporary_scope
from armining.execution.tables import ResultTable
from armining.options.comparison_options import ComparisonOptions
from armining.options.declarations import Options
from armining.persistence.manifests import FORMAT_VERSION
from armining.pipeline.backend import Backend
from armining.pipeline.input_reading import encode_input
from armining.pipeline.itemset_search import MiningRequest
from armining.pipeline.mining import mine_request
from armining.pipeline.mining_result import STATUS_MINED
from armining.pipeline.run_summary import (
    describe_execution,
    describe_options,
    describe_snapshot,
    to_json_types,
)
from armining.presentation.formatting import format_count
from armining.readers.column_names import format_names
from armining.readers.side_tables import load_side_tables
from armining.readers.sources import open_source
from armining.redaction import redact_credentials
from armining.rules.rule_changes import RuleChanges, compare_rules
from armining.rules.rule_columns import INPUT_ROLES
from armining.rules.rule_union import MinedInput
from armining.rules.template_matching import validate_entries_against_dataset
from armining.transactions.blocks import SourceBlock, TransactionBlock, TransactionSource
from armining.transactions.dataset import validate_basket_count

_MAX_EXACT_TEST_COUNT = 2**53  # a larger integer is not exact in every JSON reader


class ComparisonRun(NamedTuple):
    changes: ResultTable
    summary: dict[str, Any]


def compare_inputs(backend: Backend, inputs: Sequence[Any], options: ComparisonOptions) -> ComparisonRun:
    """Read the baseline and the current data in `inputs` once each. The active scope owns the result."""
    with open_scope() as input_scope:
        requests = _read_inputs(backend, inputs, options)
        remarks = _validate_named_items(requests)
        mined_inputs = list(map(_mine_rules, requests))
    try:
        with backend.engine.track_stage("compare rules"):
            changes = compare_rules(mined_inputs, options)
    finally:
        input_scope.release_reference()
    summary = {
        "kind": "comparison",
        "format_version": FORMAT_VERSION,
        **describe_execution(backend, options.run_id),
        "rules": sum(changes.status_counts.values()),
        "comparison": {
            **dict(zip(INPUT_ROLES, map(_summarize_input, inputs, mined_inputs, strict=True), strict=True)),
            **_summarize_tests(changes, options),
        },
        "remarks": [*_iter_input_remarks(requests), *remarks, *_iter_group_remarks(mined_inputs, changes)],
        "encoding": _summarize_encoding(requests[0]),
        "options": describe_options(
            dict(options)
            | options.model_dump(include={"keep", "drop"})
            | dict(requests[0].dataset.source.inferred_options)
        ),
    }
    return ComparisonRun(changes.table, to_json_types(summary))


def _read_inputs(backend: Backend, inputs: Sequence[Any], options: ComparisonOptions) -> list[MiningRequest]:
    """Cache the baskets of both `inputs`. The current input gets the baseline's intervals."""
    mining_options = [options.to_mining_options(role) for role in INPUT_ROLES]
    requests: list[MiningRequest] = []
    with backend.engine.track_stage("read baskets"):
        sources = [
            open_source(backend.engine, backend.open_reader(data, input_options), input_options)
            for data, input_options in zip(inputs, mining_options, strict=True)
        ]
        if mismatch := _find_source_mismatch(*sources):
            _validate_not_empty(sources, mining_options)  # an empty input has arbitrary types
            raise InputError(mismatch)
        side_tables = load_side_tables(backend.open_reader, mining_options[0])
        for role, source, input_options in zip(INPUT_ROLES, sources, mining_options, strict=True):
            reference = requests[0].encoding if requests else None
            dataset, encoding, input_tables = encode_input(source, input_options, side_tables, reference)
            if not dataset.basket_count:
                raise _create_empty_input_error(role, input_options)
            try:
                validate_basket_count(dataset.basket_count, options.min_baskets)
            except InputError as error:
                raise InputError(f"{role}: {error}") from None
            input_options = input_options.model_copy(update=source.inferred_options)
            requests.append(MiningRequest(dataset, encoding, input_options, input_tables))
    return requests


def _find_source_mismatch(baseline: TransactionSource, current: TransactionSource) -> str | None:
    """Return the reason that the items or groups of `baseline` and `current` cannot be matched, if any."""
    if (baseline.layout == "table") != (current.layout == "table"):
        return (
            f"The baseline has layout={baseline.layout!r}, and the current input has "
            f"layout={current.layout!r}, so their items differ. Set layout, or convert one input."
        )
    if baseline.schema is not None and current.schema is not None:
        column_names = baseline.schema.names, current.schema.names
        if len({frozenset(map(str.casefold, names)) for names in column_names}) > 1:
            return (
                f"The baseline has the item columns {format_names(column_names[0])}, and the current input "
                f"has {format_names(column_names[1])}. Select the same ones with columns or ignore_cols."
            )
    for noun, baseline_type, current_type in (
        ("item", baseline.item_type, current.item_type),
        ("group_col", baseline.group_type, current.group_type),
    ):
        if baseline_type != current_type:
            return (
                f"The {noun} type is {baseline_type} in the baseline, and {current_type} in the current "
                "input. Cast one of them, so that both have the same type."
            )
    return None


def _validate_not_empty(sources: Sequence[TransactionSource], mining_options: Sequence[Options]) -> None:
    """Raise InputError if one of `sources` has no basket. Each task stops at its first one."""
    for role, source, options in zip(INPUT_ROLES, sources, mining_options, strict=True):
        with open_temporary_scope():
            has_baskets = source.blocks.map_partitions(lambda _, blocks: [any(map(_has_baskets, blocks))])
            if not any(has_baskets.collect_records()):
                raise _create_empty_input_error(role, options)


def _has_baskets(block: SourceBlock) -> bool:
    return len(block.baskets.offsets) > 1 if isinstance(block, TransactionBlock) else block.row_count > 0


def _create_empty_input_error(role: str, options: Options) -> InputError:
    condition = f" that satisfy {redact_credentials(options.where)!r}" if options.where else ""
    return InputError(
        f"The {role} input is empty: it has no baskets{condition}, so there is nothing to compare. "
        f"Check {f'where and {role}_where' if options.where else 'its location'}."
    )


def _validate_named_items(requests: Sequence[MiningRequest]) -> list[str]:
    """Raise OptionError for an item of a template or of `item_supports` that is misspelled in both inputs.

    An item that only one input has, such as a new product, is valid. Return remarks on absent items.
    """
    baseline, current = requests
    entries = [entry for _, entry in current.options.template_entries]
    absent_entries = current.encoding.find_unmatched_entries(entries, current.dataset) if entries else []
    doubtful_entries = [pair for pair in baseline.options.template_entries if pair[1] in absent_entries]
    validate_entries_against_dataset(doubtful_entries, baseline.encoding, baseline.dataset)
    try:
        return [f"baseline: {remark}" for remark in baseline.validate_item_supports()]
    except OptionError:
        return [f"current: {remark}" for remark in current.validate_item_supports()]


def _mine_rules(request: MiningRequest) -> MinedInput:
    _, result = mine_request(request)
    unmined_mask = result.final_statuses != STATUS_MINED
    return MinedInput(request.dataset, result.mined, result.scored, result.group_min_counts, unmined_mask)


def _summarize_input(data: Any, mined_input: MinedInput) -> dict[str, Any]:
    dataset = mined_input.dataset
    return {
        "input": dataset.source.location or describe_options({"input": data})["input"],
        **describe_snapshot(dataset.source.snapshot),
        "baskets": dataset.basket_count,
        "rules": int(mined_input.scored.rule_counts.sum()),
        "dropped": dict(dataset.dropped_counts),
    }


def _summarize_encoding(request: MiningRequest) -> dict[str, Any]:
    """Return the intervals, and the keys by which a view distinguishes categories from other items."""
    saved = request.encoding.to_saved()[0]
    return {"columns": {}} | {key: saved[key] for key in ("columns", "levels", "attributes") if key in saved}


def _summarize_tests(changes: RuleChanges, options: ComparisonOptions) -> dict[str, Any]:
    test_count = changes.test_count
    return {
        "statuses": changes.status_counts,
        "tests": test_count if test_count <= _MAX_EXACT_TEST_COUNT else f"{Decimal(test_count):.6e}",
        "significance": options.significance,
        "correction": options.correction,
        "max_p_value": math.exp(changes.log_level),
    }


def _iter_input_remarks(requests: Sequence[MiningRequest]) -> Iterator[str]:
    """Yield the remarks on reading. One that does not apply to both inputs names its input."""
    remarks = [(*request.dataset.source.remarks, *request.encoding.remarks) for request in requests]
    yield from (remark for remark in remarks[0] if remark in remarks[1])
    for role, own_remarks, other_remarks in zip(INPUT_ROLES, remarks, reversed(remarks), strict=True):
        yield from (f"{role}: {remark}" for remark in own_remarks if remark not in other_remarks)


def _iter_group_remarks(mined_inputs: Sequence[MinedInput], changes: RuleChanges) -> Iterator[str]:
    if changes.unshared_group_count:
        yield (
            f"Only one input has baskets for {format_count(changes.unshared_group_count, 'group')}. "
            "No test can establish a change there, so their rules are stable."
        )
    for role, mined_input in zip(INPUT_ROLES, mined_inputs, strict=True):
        if skipped_count := int(mined_input.unmined_mask.sum()):
            yield (
                f"{role}: {format_count(skipped_count, 'group')} too small or over budget, and not mined. "
                "Only the other input's rules are compared there."
            )
