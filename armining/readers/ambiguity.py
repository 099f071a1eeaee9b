"""Scored candidate readings of an input, and the error that offers them as commands."""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from pydantic import BaseModel

from armining.errors import ArminingError, InputError
from armining.options.declarations import InputOptions, Options

CERTAIN_SCORE = 0.9
_MAX_NESTED_AMBIGUITIES = 5


class Candidate(NamedTuple):
    """One reading of an input."""

    score: float  # from 0, impossible, to 1
    condition: str  # completes the phrase "If ...:"
    options: Mapping[str, Any]  # the options that select the reading; None unsets an option


class AmbiguousInputError(InputError):
    """The input has several readings. `problem` is the message without the suggested commands."""

    def __init__(
        self, problem: str, candidates: Iterable[Candidate] = (), commands: Sequence[str] = ()
    ) -> None:
        super().__init__("\n".join([problem, *commands]))
        self.problem, self.candidates = problem, rank_candidates(candidates)


def rank_candidates(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return the possible `candidates` by descending score. Ties keep their order."""
    return sorted((one for one in candidates if one.score > 0), key=lambda candidate: -candidate.score)


def select_candidate(candidates: Iterable[Candidate], problem: str) -> Mapping[str, Any]:
    """Return the options of the best candidate if it reaches `CERTAIN_SCORE` and has no tie; else raise."""
    ranked = rank_candidates(candidates)
    if ranked and ranked[0].score >= CERTAIN_SCORE and all(one.score < ranked[0].score for one in ranked[1:]):
        return ranked[0].options
    raise AmbiguousInputError(problem, ranked)


@contextmanager
def suggest_commands(
    location: str | None, options: InputOptions, validate_options: Callable[[InputOptions], object]
) -> Iterator[None]:
    """Add a complete command for each candidate to an `AmbiguousInputError`.

    `validate_options` infers the reading of the input under other options. A candidate for which it is
    ambiguous again is extended by the best candidate of that error, and one for which it fails is omitted.
    """
    try:
        yield
    except AmbiguousInputError as error:
        completed: list[Candidate] = []
        for candidate in error.candidates:
            result = _complete_candidate(candidate, options, validate_options)
            if result and all(result.options != other.options for other in completed):
                completed.append(result)
        commands = [line for candidate in completed for line in format_commands(location, options, candidate)]
        raise AmbiguousInputError(error.problem, completed, commands) from None


def _complete_candidate(
    candidate: Candidate, options: InputOptions, validate_options: Callable[[InputOptions], object]
) -> Candidate | None:
    for _ in range(_MAX_NESTED_AMBIGUITIES):
        try:
            validate_options(options.with_changes(**candidate.options))
        except AmbiguousInputError as error:
            if not error.candidates:
                return None
            _, condition, nested_options = error.candidates[0]
            candidate = Candidate(
                candidate.score,
                f"{candidate.condition}, and {condition}",
                {**candidate.options, **nested_options},
            )
        except ArminingError:
            return None
        else:
            return candidate
    return None


def format_commands(location: str | None, options: InputOptions, candidate: Candidate) -> list[str]:
    """Return the condition of `candidate`, then its shell command and its Python call, indented.

    Both keep the user's `options`. An input or a table that is in memory has no shell command.
    """
    user_values = {
        name: getattr(options, name) for name in Options.model_fields if name in options.model_fields_set
    }
    values = _merge_options(user_values, candidate)
    keywords = [f"{name}={repr(value) if _is_literal(value) else name}" for name, value in values.items()]
    lines = [f"If {candidate.condition}:"]
    if location is not None and all(map(_is_literal, values.values())):
        lines.append(format_shell_command("mine", [location], {**user_values, "output": "rules"}, candidate))
    return [
        *lines,
        f"    armining.mine({', '.join(['data' if location is None else repr(location), *keywords])})",
    ]


def format_shell_command(
    command_name: str, locations: Sequence[str], user_values: Mapping[str, Any], candidate: Candidate
) -> str:
    """Return an indented command line with the options `user_values`, changed as `candidate` requires."""
    paths = [f"./{location}" if location.startswith("-") else location for location in locations]
    values = _merge_options(user_values, candidate)
    arguments = [argument for name, value in values.items() for argument in _format_flags(name, value)]
    return f"    {shlex.join(['armining', command_name, *paths, *arguments])}"


def _merge_options(user_values: Mapping[str, Any], candidate: Candidate) -> dict[str, Any]:
    values = {**user_values, **candidate.options}
    return {name: _dump_models(value) for name, value in values.items() if value is not None}


def _dump_models(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_dump_models, value))
    return value.model_dump(exclude_none=True) if isinstance(value, BaseModel) else value


def _is_literal(value: Any) -> bool:
    """Return whether `value` is short enough for a command, and has a spelling in JSON and in Python."""
    if isinstance(value, dict | list):
        members = [*value, *value.values()] if isinstance(value, dict) else value
        return len(value) <= 100 and all(map(_is_literal, members))
    return isinstance(value, str | int | float)


def _format_flags(name: str, value: Any) -> list[str]:
    flag = name.replace("_", "-")
    if isinstance(value, bool) or value == []:
        return [f"--{flag}" if value else f"--no-{flag}"]
    arguments = []
    for member in value if isinstance(value, list) else [value]:
        text = member if isinstance(member, str) else json.dumps(member)
        arguments += [f"--{flag}={text}"] if text.startswith("-") else [f"--{flag}", text]
    return arguments
