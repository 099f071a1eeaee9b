"""The flag of each declared option, and the parsers that convert its arguments to the option's value."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin
lazy import tomllib

from pydantic import ByteSize
from pydantic.fields import FieldInfo

from armining.options.declarations import Template

_TABLE_OR_URI_PREFIX = re.compile(r"table:|[a-zA-Z][\w+.-]+:/")
_MAX_FILE_NAME_LENGTH = 255

# Receives the argument of each occurrence of a flag, in order. A ValueError states the expected format.
type ValueParser = Callable[[list[Any]], Any]


class CommandLineFlag(NamedTuple):
    """The command-line syntax of one option."""

    name: str
    field: FieldInfo
    metavar: str | None  # None for a boolean
    value_parser: ValueParser
    is_list: bool = False

    @property
    def option_string(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def negated_option_string(self) -> str | None:
        """The flag that sets a boolean to false, or a list to the empty list."""
        return "--no-" + self.name.replace("_", "-") if self.is_list or not self.metavar else None

    @property
    def default_text(self) -> str:
        """The default in the syntax of a job file, or an empty string if there is none."""
        return "" if self.field.default in (None, "", {}) else json.dumps(self.field.default).strip('"')


def build_flag(name: str, field: FieldInfo) -> CommandLineFlag:
    """Derive the flag of the option `name` from the type of its `field`."""
    member_types = list(_iter_union_members(field.annotation))
    type_arguments = {get_origin(member): get_args(member) for member in member_types}
    if bool in member_types:
        return CommandLineFlag(name, field, None, _get_last)
    if Literal in type_arguments:
        return CommandLineFlag(name, field, "|".join(type_arguments[Literal]), _get_last)
    if type_arguments.get(list) == (Template,):
        return CommandLineFlag(name, field, "TEMPLATE", _parse_templates, is_list=True)
    if list in type_arguments:
        metavar = {Any: "ITEM", float: "X,..."}.get(next(_iter_union_members(*type_arguments[list])), "NAME")
        return CommandLineFlag(name, field, metavar, list, is_list=True)
    if dict in type_arguments and int in member_types:
        return CommandLineFlag(name, field, "N|COLUMN=N|COLUMN=EDGES", _parse_bins)
    if dict in type_arguments:
        return CommandLineFlag(name, field, "KEY=VALUE", _parse_settings)
    if name == "hierarchy":
        return CommandLineFlag(name, field, "TABLE", _get_last)
    if Any in member_types:
        value_parser = _parse_item_supports if name == "item_supports" else _parse_table
        return CommandLineFlag(name, field, "TABLE|ITEM=VALUE", value_parser)
    if ByteSize in member_types:
        return CommandLineFlag(name, field, "SIZE", _get_last)
    if str in member_types and float in member_types:
        return CommandLineFlag(name, field, "DURATION", _get_last)
    if int in member_types or float in member_types:
        metavar = "N" if int in member_types else "X"
        return CommandLineFlag(name, field, metavar, lambda arguments: _parse_number(arguments[-1]))
    return CommandLineFlag(name, field, "TEXT", _get_last)


def _iter_union_members(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _iter_union_members(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            yield from _iter_union_members(member)
    else:
        yield annotation


def _get_last(arguments: list[Any]) -> Any:
    return arguments[-1]


def _parse_number(text: str) -> int | float | str:
    """Return `text` unchanged if it is not a number, so that option validation reports it."""
    for number_type in (int, float):
        try:
            return number_type(text)
        except ValueError:
            continue
    return text


def _parse_json_or_toml(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except ValueError:
            raise ValueError('it is neither JSON nor TOML: write it like {"name": ["a", "b"]}') from None


def _parse_mapping(arguments: list[str], parse_value: Callable[[str], Any], usage: str) -> dict[str, Any]:
    """Each argument is a mapping in braces, or one pair. A key may contain `=`, as in `age=30=0.1`."""
    mapping = {}
    for argument in arguments:
        key, separator, value = argument.rpartition("=")
        if argument.startswith("{"):
            mapping.update(_parse_json_or_toml(argument))
        elif separator:
            mapping[key] = parse_value(value)
        else:
            raise ValueError(usage)
    return mapping


def _parse_bins(arguments: list[str]) -> Any:
    def parse_count_or_edges(text: str) -> Any:
        return (
            [_parse_number(edge) for edge in text.split(",") if edge] if "," in text else _parse_number(text)
        )

    if not any("=" in argument or "{" in argument for argument in arguments):
        return _parse_number(arguments[-1])
    usage = "give one number for all columns, or COLUMN=... each time"
    return _parse_mapping(arguments, parse_count_or_edges, usage)


def _parse_table(arguments: list[str], parse_value: Callable[[str], Any] = str) -> Any:
    """Return a location or a mapping. An existing path such as `day=1.csv` is a location."""
    first = arguments[0]
    is_mapping = first.startswith("{") or ("=" in first and not _TABLE_OR_URI_PREFIX.match(first))
    is_location = not is_mapping or (len(first) < _MAX_FILE_NAME_LENGTH and Path(first).exists())
    if len(arguments) == 1 and is_location:
        return first
    return _parse_mapping(arguments, parse_value, "give one path or table, or ITEM=VALUE each time")


def _parse_item_supports(arguments: list[str]) -> Any:
    return _parse_table(arguments, _parse_number)


def _parse_settings(arguments: list[str]) -> dict[str, str]:
    if not all("=" in argument for argument in arguments):
        raise ValueError("give KEY=VALUE, such as spark.driver.memory=8g")
    return dict(argument.split("=", 1) for argument in arguments)


def _parse_templates(arguments: list[str]) -> list[Any]:
    templates = []
    for argument in arguments:
        list_name, _, entry = argument.partition("=")
        if argument.startswith(("{", "[")):
            parsed = _parse_json_or_toml(argument)
            templates += parsed if isinstance(parsed, list) else [parsed]
        elif list_name in Template.model_fields and entry:
            templates.append({list_name: [entry]})
        else:
            raise ValueError('give contains=ITEM, or a complete template like {"consequent": ["a", "b"]}')
    return templates
