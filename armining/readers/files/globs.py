"""Hadoop's glob syntax and Spark's hidden-file rule, for any file system."""

import functools
import re
from functools import lru_cache
from typing import TYPE_CHECKING

from armining.errors import InputError

if TYPE_CHECKING:
    from armining.readers.files.directories import DirectoryEntry, DirectoryLister

_METACHARACTER = re.compile(r"[*?\[{\\]")
# An escaped character, a character class, or one character.
_TOKEN = re.compile(r"\\.|\[[!^]?+(?:\\.|[^\]\\/])+\]|.", re.DOTALL)
_CLASS_TOKEN = re.compile(r"\\?(.)(?:-\\?(.))?", re.DOTALL)


def get_name(path: str) -> str:
    return path.rpartition("/")[2]


def get_parent(path: str) -> str:
    return path.rpartition("/")[0]


def list_ancestors(path: str) -> list[str]:
    """Return the directories above `path`, from its parent to the root directory."""
    ancestors = []
    while "/" in path and not (path := get_parent(path)).endswith(":/"):
        ancestors.append(path)
    return ancestors


def is_hidden(name: str) -> bool:
    """Return whether `name` is that of a marker, a checksum or an uncommitted file or directory."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("._COPYING_")


def is_glob(path: str) -> bool:
    return _METACHARACTER.search(path) is not None


def expand_glob(
    lister: DirectoryLister, directory: str, pattern: str, *, include_hidden: bool = False
) -> list[DirectoryEntry]:
    """Return the entries that `pattern`, relative to `directory`, matches.

    A path component with a wildcard matches a hidden name only if `include_hidden` is true.
    """
    matches: dict[str, DirectoryEntry] = {}
    for alternative in _expand_braces(pattern):
        directories = [directory]
        entries: list[DirectoryEntry] = []
        for component in filter(None, alternative.split("/")):
            if is_glob(component):
                lister.prefetch_directories(directories)
                regex = _compile_component(component)
                entries = [
                    entry
                    for parent in directories
                    for entry in lister.list_directory(parent)
                    if regex.fullmatch(name := get_name(entry.path))
                    and (include_hidden or not is_hidden(name))
                ]
            else:
                entries = [e for parent in directories if (e := lister.get_entry(f"{parent}/{component}"))]
            directories = [entry.path for entry in entries if entry.is_directory]
        matches |= {entry.path: entry for entry in entries}
    return list(matches.values())


@lru_cache(maxsize=64)
def _expand_braces(pattern: str) -> tuple[str, ...]:
    """Return the patterns that `{a,b}` stands for. Braces may nest, and unbalanced ones are literal."""
    open_groups: list[list[int]] = []  # for each open brace, its offset and those of its commas
    for token in _TOKEN.finditer(pattern):
        if token[0] == "{":
            open_groups.append([token.start()])
        elif token[0] == "," and open_groups:
            open_groups[-1].append(token.start())
        elif token[0] == "}" and open_groups:
            starts = open_groups[-1]
            prefix, suffix = pattern[: starts[0]], pattern[token.end() :]
            options = (pattern[a + 1 : b] for a, b in zip(starts, [*starts[1:], token.start()], strict=True))
            expansions = (path for option in options for path in _expand_braces(prefix + option + suffix))
            return tuple(dict.fromkeys(expansions))
    return (pattern,)


@functools.lru_cache(maxsize=256)
def _compile_component(component: str) -> re.Pattern[str]:
    try:
        return re.compile("".join(map(_translate_token, _TOKEN.findall(component))), re.DOTALL)
    except re.PatternError as error:
        raise InputError(
            f"The glob {component!r} is invalid: {error.msg}. Escape a literal bracket with a backslash."
        ) from None


def _translate_token(token: str) -> str:
    if len(token) > 1 and token[0] == "[":
        is_negated = token[1] in "!^"
        ranges = _CLASS_TOKEN.findall(token[1 + is_negated : -1])
        members = "".join(f"{re.escape(first)}-{re.escape(last or first)}" for first, last in ranges)
        return f"[{'^' * is_negated}{members}]"
    return {"*": ".*", "?": "."}.get(token) or re.escape(token[-1])
