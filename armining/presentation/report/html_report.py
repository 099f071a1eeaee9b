"""The report: one self-contained HTML page of rules."""

import base64
import hashlib
import json
import os
from pathlib import Path
from typing import Any

lazy from jinja2 import Environment, PackageLoader, Template

from armining import limits
from armining.errors import OutputError
from armining.options.declarations import ViewOptions
from armining.persistence.manifests import Manifest
from armining.presentation.filter_names import validate_filter_names
from armining.presentation.formatting import MEASURE_DEFINITIONS, escape_control_characters
from armining.presentation.output_files import validate_report_path, write_atomically
from armining.presentation.report.page_data import serialize_page_data
from armining.presentation.report.script_bundle import bundle_modules
from armining.presentation.rule_queries import RuleQuery, RuleSelection
from armining.presentation.rule_sources import RuleSource
from armining.presentation.summaries import describe_empty_selection, format_caption, summarize_run
from armining.redaction import redact_json
lazy from armining.presentation.change_summaries import CHANGE_DEFINITIONS

_DEFAULT_TOP = 100_000
_MAX_TEXT_LENGTH = 500
_SIZE_MARGIN = 0.9  # of the rule count that would fit if the size were proportional to it
_SEQUENCE_DEFINITIONS = {
    "A rule": "says that sequences with the events of its antecedent, in order, tend to contain its "
    "consequent later.",
    "Support": "is the fraction of sequences that contain the antecedent followed by the consequent.",
    "Confidence": "is the fraction of sequences with the antecedent in which the consequent follows.",
    "Lift": "is the confidence divided by the fraction of sequences that contain the consequent at any time.",
}
_VALUE_DEFINITIONS = {
    "Value": "is the sum of the values of a rule's items in the baskets that contain all of them.",
    "Excess value": "is the part of the consequent's value above what independence predicts.",
}


def write_report(
    source: RuleSource, view: ViewOptions, target: str | os.PathLike[str], *, overwrite: bool
) -> RuleSelection:
    """Write the rules of `source` that `view` selects to the HTML file `target`, and return them."""
    validate_report_path(target)
    template, query = _load_template(), source.build_query(view)
    validate_filter_names(query, source)
    with write_atomically(target, overwrite=overwrite) as temporary_path:
        selection = source.select_rules(query, view.top or _DEFAULT_TOP)
        data = serialize_page_data(source, query, selection)
        while not view.top and len(data) > limits.MAX_REPORT_BYTES and len(selection.rules) > 1:
            rule_count = int(_SIZE_MARGIN * len(selection.rules) * limits.MAX_REPORT_BYTES / len(data))
            selection = selection._replace(rules=selection.rules[: max(rule_count, 1)])
            data = serialize_page_data(source, query, selection)
        script, manifest = bundle_modules(), source.manifest
        page = template.render(
            title=escape_control_characters(Path(target).stem),
            result_type=manifest.kind,
            run_id=manifest.run_id,
            scope=_describe_scope(source, query, selection),
            is_partial=len(selection.rules) < selection.match_count,
            summary_lines=summarize_run(manifest),
            definitions=_list_definitions(manifest, query),
            options={
                name: _format_option_value(value)
                for name, value in redact_json(manifest.options).items()
                if value is not None
            },
            data=data,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        temporary_path.write_text(page, encoding="utf-8")
    return selection


def _load_template() -> Template:
    try:
        loader = PackageLoader("armining.presentation.report")
    except ImportError:
        raise OutputError("A report needs Jinja2: install armining[report].") from None
    return Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("report.html")


def _describe_scope(source: RuleSource, query: RuleQuery, selection: RuleSelection) -> str:
    """Return which rules the page contains, or an empty string if it has all rules of `source`."""
    caption = format_caption(query, selection)
    if not selection.match_count:
        return caption + describe_empty_selection(query, source)
    if len(selection.rules) < selection.match_count:
        return caption
    # The caption ends with the order, which the reader can change.
    return f"{caption.rpartition(', ')[0]}." if query.has_filters else ""


def _list_definitions(manifest: Manifest, query: RuleQuery) -> dict[str, str]:
    if manifest.kind == "sequences":
        return _SEQUENCE_DEFINITIONS
    return (
        MEASURE_DEFINITIONS
        | (CHANGE_DEFINITIONS if manifest.comparison else {})
        | (_VALUE_DEFINITIONS if "excess_value" in query.schema.names else {})
    )


def _format_option_value(value: Any) -> str:
    text = escape_control_characters(
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )
    return text if len(text) <= _MAX_TEXT_LENGTH else text[:_MAX_TEXT_LENGTH] + "…"
