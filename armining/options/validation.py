"""The base class of option declarations, and validation that reports all problems in one error."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from armining.errors import OptionError, format_suggestion

LAYOUTS_BY_OPTION = {
    "items_col": ["arrays"],
    "basket_col": ["long"],
    "item_col": ["long"],
    "columns": ["baskets", "one-hot", "table"],
    "ignore_cols": ["baskets", "one-hot", "table"],
}
# These replace pydantic's message, which would describe one member of a union or a regular expression.
_EXPECTED_FORMATS = {
    "bins": "give a number of intervals, or a mapping from column to a number or to a list of edges",
    "basket_col": "give a column name, or a list of them",
    "memory_limit": "give a size of at least 1MiB, in bytes or with a unit, such as 2GB",
    "output_partition": "give name=value, such as run_date=2027-01-02",
    "keep": "give a list of mappings with the keys antecedent, consequent or contains",
    "drop": "give a list of mappings with the keys antecedent, consequent or contains",
}
# Parameters of the command line and of mlxtend, for which the most similar option name would mislead.
_FOREIGN_PARAMETER_HINTS = {
    "output": "Pass it to model.save.",
    "overwrite": "Pass it to model.save.",
    "metric": "Each threshold is a separate option, such as min_confidence or min_lift.",
    "min_threshold": "Each threshold is a separate option, such as min_confidence or min_lift.",
    "use_colnames": "Items always keep their names.",
}


class BaseOptions(BaseModel):
    # The docstring of a subclass is the heading of its section in `--help` and in docs/options.md.
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, protected_namespaces=())

    @classmethod
    def accepts_option(cls, name: str) -> bool:
        """Return whether the declared option `name` may be set. A subclass may reject an inherited one."""
        return True

    def iter_conflicts(self) -> Iterator[str]:
        """Yield a message for each conflict between options that are individually valid."""
        return iter(())

    def with_changes(self, **changes: Any) -> Self:
        """Return a validated copy in which `changes` replace the current values."""
        return parse_options(
            type(self), {name: getattr(self, name) for name in self.model_fields_set} | changes
        )


def parse_options[Declared: BaseOptions](
    declaration: type[Declared], values: Mapping[str, Any], prior_errors: Iterable[str] = ()
) -> Declared:
    """Return `values` as a `declaration`, or raise one OptionError with `prior_errors` and all problems."""
    field_errors: dict[str, str] = {}
    try:
        options = declaration(**values)
    except ValidationError as error:
        for details in error.errors():
            name = str(details["loc"][0])
            field_errors.setdefault(name, _format_field_error(declaration, name, values[name], details))
        options = declaration(**{name: value for name, value in values.items() if name not in field_errors})
    messages = [*prior_errors, *field_errors.values(), *options.iter_conflicts()]
    if len(messages) > 1:
        raise OptionError("\n  - ".join([f"{len(messages)} problems with the options:", *messages]))
    if messages:
        raise OptionError(messages[0])
    return options


def _format_field_error(declaration: type[BaseOptions], name: str, value: Any, details: ErrorDetails) -> str:
    declared_names = declaration.model_fields
    if name not in declared_names:
        hint = _FOREIGN_PARAMETER_HINTS.get(name) if "max_rules" in declared_names else None
        suggestion = f" {hint}" if hint else format_suggestion(name, declared_names)
        return f"{name} is not an option here.{suggestion}"
    pydantic_message = details["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    requirement = _EXPECTED_FORMATS.get(name, pydantic_message)
    if details["type"] == "less_than_equal" and name == "min_support":
        requirement = "it is a fraction of the baskets, in (0, 1]. For a number of baskets, use min_count"
    return f"{name}={value!r}: {requirement}."
