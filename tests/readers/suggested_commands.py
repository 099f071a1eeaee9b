"""The commands that the refusal of an ambiguous input suggests."""

import ast
import re

import pytest

from armining.errors import InputError
from tests.readers.source_contents import read_source


def parse_suggested_options(error):
    """Return the keyword arguments of each Python call in the message of `error`."""
    calls = [ast.parse(line).body[0].value for line in re.findall(r"armining\.mine\(.*", str(error))]
    return [{keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords} for call in calls]


def get_suggested_options(data, **options):
    with pytest.raises(InputError) as refusal:
        read_source(data, **options)
    return parse_suggested_options(refusal.value)


def read_with_first_suggestion(data, **options):
    """Read `data`. If it is refused, follow the first suggestion, which must be complete."""
    try:
        return read_source(data, **options)
    except InputError as error:
        if not (suggestions := parse_suggested_options(error)):
            raise
        return read_source(data, **suggestions[0])
