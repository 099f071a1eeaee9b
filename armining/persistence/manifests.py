"""The manifest: what a run did, and which files are its result."""

import copy
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal, NotRequired, Self, TypedDict

from pydantic import BaseModel, ConfigDict, PrivateAttr, TypeAdapter, ValidationError

from armining.errors import InputError

FORMAT_VERSION = 1
MODEL_TYPES = ("model", "sequences")  # the result types that `load` opens as a `Model`

type ResultType = Literal["model", "sequences", "comparison", "evaluation", "recommendations"]


class ItemCount(TypedDict):
    item: Any
    count: int
    label: NotRequired[Any]


class EvaluationSummary(TypedDict):
    baskets: int
    rules: int
    rules_meeting_thresholds: int
    thresholds: dict[str, float]


class ComparedInput(TypedDict):
    baskets: int
    rules: int
    dropped: dict[str, int]


class ComparisonSummary(TypedDict):
    baseline: ComparedInput
    current: ComparedInput
    statuses: dict[str, int]
    tests: int | str
    significance: float
    correction: str
    max_p_value: float


class _Template(TypedDict, total=False):
    consequent: list[Any] | None


class _DisplayedOptions(_Template, total=False):
    """The options that `show`, `report` and `export` interpret."""

    rules: bool
    itemsets: str
    min_confidence: float
    min_lift: float | None
    max_lift: float | None
    max_consequent: int | None
    min_interest: float | None
    min_value: float | None
    min_customers: int | None
    top_k: int | None
    significance: float | None
    keep: list[_Template] | None


class _ModelOptions(TypedDict):
    """With a default value for one of these options, a loaded model would misread its own tables."""

    rules: bool
    itemsets: str
    min_confidence: float
    group_col: str | None
    min_support: float | None
    min_count: int | None
    max_length: int | None


class _Intervals(TypedDict):
    edges: list[str]
    alone: list[str]
    split: NotRequired[bool]


class _Levels(TypedDict):
    item_column: str
    category_columns: list[str]
    omitted_columns: list[str]


class _Encoding(TypedDict, total=False):
    levels: _Levels
    labels: dict[str, list[Any]]
    columns: dict[str, _Intervals | None]
    links: int
    excluded: list[Any]


_VIEW_KEYS = {
    "model": ("run_id", "rules", "options", "baskets", "min_count"),
    "sequences": ("run_id", "rules", "options", "baskets", "min_count", "sequences"),
    "evaluation": ("run_id", "rules", "options"),
    "comparison": ("run_id", "rules", "options", "comparison"),
}
_MODEL_KEYS = ("itemsets", "distinct_items", "commonest_items", "encoding", "unsaved_options", "versions")


class Manifest(BaseModel):
    """The keys of `manifest.json` that armining reads. Create one with `from_dict`.

    >>> manifest = Manifest.from_dict({"passes": 2, "kind": "model", "rules": 8})
    >>> manifest.rules, manifest.remarks, manifest.to_dict()
    (8, [], {'passes': 2, 'kind': 'model', 'rules': 8})
    """

    model_config = ConfigDict(extra="allow", frozen=True, strict=True)

    kind: ResultType
    run_id: str = ""
    created: str = ""
    engine: str = "spark"  # results that lack the key predate the local engine
    baskets: int = 0
    rules: int = 0
    itemsets: int | None = None
    distinct_items: int | None = None
    min_count: int | None = None
    layout: str | None = None
    commonest_items: list[ItemCount] = []
    dropped: dict[str, int] = {}
    groups: dict[str, int] | None = None
    remarks: list[str] = []
    evaluation: EvaluationSummary | None = None
    comparison: ComparisonSummary | None = None
    suggested_options: dict[str, bool | int | float | None] | None = None
    options: dict[str, Any] = {}
    encoding: dict[str, Any] = {}
    unsaved_options: list[str] = []
    timings: dict[str, float] = {}
    versions: dict[str, Any] = {}

    _document: dict[str, Any] = PrivateAttr()

    @classmethod
    def from_dict(cls, document: Mapping[str, Any], source: str = "the run") -> Self:
        """Parse the JSON object `document`. Raise InputError, naming `source`, for a key of a wrong type."""
        document = copy.deepcopy(dict(document))
        try:
            manifest = cls.model_validate(document)
        except ValidationError as error:
            raise _create_validation_error(source, error) from None
        manifest._document = document
        return manifest

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of the JSON object, with its unknown keys and in its original order."""
        return copy.deepcopy(self._document)

    def has_key(self, key: str) -> bool:
        """Return whether the JSON object has `key`. If not, the attribute has its default value."""
        return key in self._document

    def validate_view_keys(self, source: str) -> None:
        """Raise InputError, naming `source`, unless `show`, `report` and `export` find what they read."""
        if keys := _VIEW_KEYS.get(self.kind):
            self._require_keys(source, keys)
            self._validate_object(source, "options", _DisplayedOptions)

    def validate_model_keys(self, source: str) -> None:
        """Raise InputError, naming `source`, if this is a model that lacks a key that `load` reads."""
        if self.kind not in MODEL_TYPES:
            return
        self._require_keys(source, _MODEL_KEYS, allows_null=False)
        self._validate_object(source, "options", _ModelOptions)
        self._validate_object(source, "encoding", _Encoding)
        if "hierarchy" in self._document["stored"]["files"] and "links" not in self.encoding:
            raise _create_key_error(source, "encoding.links", "is missing")

    def _require_keys(self, source: str, keys: tuple[str, ...], allows_null: bool = True) -> None:
        for key in keys:
            if not self.has_key(key) or (self._document[key] is None and not allows_null):
                raise _create_key_error(source, key, "is missing")

    def _validate_object(self, source: str, key: str, schema: Any) -> None:
        try:
            _create_adapter(schema).validate_python(self._document[key], strict=True)
        except ValidationError as error:
            raise _create_validation_error(source, error, key) from None


def create_corruption_error(name: str, reason: str) -> InputError:
    """Return the error for the damaged file or result `name`."""
    return InputError(f"{name} is damaged: {reason}. Restore the result from a copy, or mine it again.")


def _create_key_error(source: str, key_path: str, reason: str) -> InputError:
    return create_corruption_error(f"The manifest of {source}", f"the key {key_path} {reason}")


def _create_validation_error(source: str, error: ValidationError, *parent_keys: str) -> InputError:
    violation = error.errors()[0]
    is_missing = violation["type"] == "missing"
    reason = "is missing" if is_missing else f"is {violation['input']!r:.80} ({violation['msg']})"
    return _create_key_error(source, ".".join(map(str, (*parent_keys, *violation["loc"]))), reason)


@cache
def _create_adapter(schema: Any) -> TypeAdapter[Any]:
    return TypeAdapter(schema)
