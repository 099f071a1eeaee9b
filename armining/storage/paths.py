"""Parsing and escaping paths that may have a URI scheme, as Hadoop writes them: with no percent-encoding."""

import re

_SCHEME_AND_AUTHORITY = re.compile(r"([A-Za-z][\w+.-]+):(?://[^/]*|(?=/))")


def parse_scheme(path: str) -> str | None:
    """Return the scheme of `path` in lower case, or None if it has none."""
    prefix = _SCHEME_AND_AUTHORITY.match(path)
    return prefix[1].lower() if prefix else None


def is_local_path(path: str) -> bool:
    """Return whether `path` has no scheme, or the scheme `file`."""
    return parse_scheme(path) in (None, "file")


def is_s3_path(path: str) -> bool:
    """Return whether `path` has the scheme `s3`, which pyarrow opens with no JVM."""
    return parse_scheme(path) == "s3"


def strip_scheme_and_authority(path: str) -> str:
    """Return `path` without its scheme and host."""
    prefix = _SCHEME_AND_AUTHORITY.match(path)
    return path[prefix.end() :] if prefix else path


def escape_glob(path: str) -> str:
    """Return a Hadoop glob that matches only `path`."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def is_escapable(path: str) -> bool:
    """Return whether Spark can read `escape_glob(path)`. Hadoop fails on any colon in a glob."""
    return escape_glob(path) == path or ":" not in strip_scheme_and_authority(path)
