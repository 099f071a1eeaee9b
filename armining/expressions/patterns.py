"""Translate LIKE patterns and Java regular expressions to RE2, which Arrow uses."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from armining.expressions.nodes import TypeMismatchError, UnsupportedConstructError

_LINE_TERMINATORS = r"\n\r\x{85}\x{2028}\x{2029}"
# RE2 reads [Kk] as a case-insensitive letter, which may match the Kelvin sign. A third member prevents that.
_UNMATCHABLE = r"\x{d800}"
_CLASS_ESCAPES = {r"\d": "0-9", r"\w": "0-9A-Za-z_", r"\s": r" \t-\r"}
_CHARACTER_ESCAPE = r"\\[tnr!-/:-@\[-`{-~ ]"
_CLASS_MEMBER = re.compile(
    rf"[0-9]-[0-9]|[a-z]-[a-z]|[A-Z]-[A-Z]|\\[dws]|{_CHARACTER_ESCAPE}|[^\\\[\]&-]|&(?!&)|-(?=\])"
)
_JAVA_TOKEN = re.compile(
    rf"""(?P<character_class>\[\^?(?!\^)(?:{_CLASS_MEMBER.pattern})+\])
       | (?P<class_escape>\\[dwsDWS])
       | (?P<literal>{_CHARACTER_ESCAPE}|[^\\\[\]{{}}()*+?|^$.])
       | (?P<quantifier>(?<![(|^$])(?:[*+?]|\{{[0-9]+(?:,[0-9]*)?\}})\??(?![*+?{{]))
       | (?P<end>\$(?=\)*\Z))
       | (?P<alternative_end>\$(?=\|))
       | \(\?: | \((?!\?) | [)|^.]""",
    re.VERBOSE,
)


def translate_like(pattern: str, escape: str) -> str:
    """Return the RE2 pattern that matches the same strings as the LIKE `pattern`."""
    parts, characters = [], iter(pattern)
    for character in characters:
        if character == escape:
            escaped = next(characters, None)
            if escaped is None or escaped not in ("%", "_", escape):
                raise TypeMismatchError(f"in the pattern {pattern!r}, {escape!r} must precede %, _ or itself")
            parts.append(_escape_character(escaped))
        else:
            parts.append({"%": ".*", "_": "."}.get(character) or _escape_character(character))
    return rf"(?s)\A{''.join(parts)}\z"


def translate_java_regex(pattern: str, *, ends_with_crlf: bool) -> str:
    """Return the RE2 pattern that finds a match in the same strings as the Java `pattern`.

    Java's `$` also matches before a final line terminator, but not inside CRLF. RE2 has no lookbehind, so
    the strings that end with CRLF need their own pattern.
    """
    end_anchor = r"(?:\r\n)?\z" if ends_with_crlf else rf"[{_LINE_TERMINATORS}]?\z"
    ignores_case = pattern.startswith("(?i)")
    source, parts, offset, depth = pattern.removeprefix("(?i)"), [], 0, 0
    while offset < len(source):
        token = _JAVA_TOKEN.match(source, offset)
        if token is None or (token.lastgroup == "alternative_end" and depth):
            raise UnsupportedConstructError(f"the regular expression {pattern!r}, at {source[offset:]!r}")
        depth += token[0].startswith("(") - (token[0] == ")")
        parts.append(end_anchor if token[0] == "$" else _translate_token(token, ignores_case))
        offset = token.end()
    result = "".join(parts)
    try:
        pc.match_substring_regex(pa.array([""]), result)
    except pa.ArrowInvalid:
        raise UnsupportedConstructError(f"the regular expression {pattern!r}") from None
    return result


def _translate_token(token: re.Match[str], ignores_case: bool) -> str:
    def translate_member(member: str) -> str:
        if member[0] == "\\":
            return _CLASS_ESCAPES.get(member) or (
                member if member[1] in "tnr" else _escape_character(member[1])
            )
        if member.isascii() and member[0].isalnum():  # Java's (?i) folds ASCII letters only
            return member + member.swapcase() * ignores_case
        return _escape_character(member)

    text = token[0]
    match token.lastgroup:
        case "character_class":
            prefix = "[^" if text.startswith("[^") else "["
            members = map(translate_member, _CLASS_MEMBER.findall(text, len(prefix)))
            return f"{prefix}{''.join(members)}{_UNMATCHABLE}]"
        case "class_escape":
            return f"[{'^' * text.isupper()}{_CLASS_ESCAPES[text.lower()]}]"
        case "literal":
            return f"[{translate_member(text)}{_UNMATCHABLE * ignores_case}]"
        case _:
            return f"[^{_LINE_TERMINATORS}]" if text == "." else text


def _escape_character(character: str) -> str:
    return rf"\x{{{ord(character):x}}}"
