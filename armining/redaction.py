"""Redacting credentials from text that is logged, raised or saved."""

import re
from typing import Any

_MASK = "***"
_SECRET_WORD = (
    r"password|passwd|passphrase|pwd|secret|(?:secret|access|account|api|private)[._-]?key"
    r"|(?:session|access|auth|api|bearer|refresh|sas)[._-]?token"
)
_SECRET_NAME = rf"[\w.-]*(?:{_SECRET_WORD})(?:\.[\w.-]+)?"
_SIGNED_QUERY = re.compile(
    rf"[?&;#](?:{_SECRET_NAME}|[\w.-]*(?:token|signature|credential)[\w.-]*|sig|key|auth)=", re.I
)
# In an Azure URL the text before @ is a container, and digits after a colon may be a port.
_USER_INFO = re.compile(
    r"(?<=://)[^\s/:@]*:(?!\d+/)\S{0,500}@|(?<=://)(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)[^\s/@]+@"
)
_URL = re.compile(r"(://[^\s?;#]*+)([^\s'\"]*)")
_SETTING = re.compile(
    rf"(?<![\w.-])(?=[\w.-]{{1,200}}\s*=)({_SECRET_NAME}\s*=(?!=\s*\w*\(*\*\*\*)\s*)('[^']*'|(?!\w*\(+\*\*\*)[^\s;&,'\"]+)",
    re.I,
)

# SQL comparisons are matched as text, since they also occur inside messages and in invalid expressions.
_CREDENTIAL_WORD = (
    rf"{_SECRET_WORD}|(?:api|access) key|token|credential|signature|authorization|(?<![a-z])(?:auth|jwt)"
)
_HAS_CREDENTIAL_WORD = re.compile(_CREDENTIAL_WORD, re.I)
_CREDENTIAL_COLUMN = (
    rf"(?:{_CREDENTIAL_WORD})s?(?![ _]?(?:count|length)\b)(?:(?:[_\d]|(?-i:[A-Z]))\w{{0,100}})?\b"
    r"(?:[ \w-]{0,40}`|['\"]\])?"
)
_LITERAL = (
    r"""(?:(?<!\w)[rx])?(?:\\'(?:\\\\\\'|\\'\\'|[^']){0,9999}?\\'(?!\\')"""  # with the escapes of repr
    r"""|'(?:\\\\'|\\.|''|[^'\\])*'|"(?:\\.|""|[^"\\])*")|(?<![\w.])-?\d[\w.]*"""
)
_OPERATOR = (
    r"\s*+(?:<=>|[<>!=]=|<>|[<>=]|\b(?:not\s+)?(?:[ir]?like(?:\s+(?:any|all|some))?|regexp|in(?=\s*\()|between)\b"
    r"|\bis\s+(?:not\s+)?distinct\s+from\b)\s*+"
)
_OPENING_CALLS = r"(?:\w{0,40}\(\s*+){0,9}"
_CLOSING_CALLS = r"(?:(?:\s*,\s*-?\d+|\s+as\s+\w+){0,9}\s*\)){0,9}"
_OPERAND = rf"{_OPENING_CALLS}(?:{_LITERAL})"
_OPERANDS = rf"{_OPERAND}(?:\)*\s*(?:,|\|\|)\s*{_OPERAND})*"
_COMPARISONS = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"{_CREDENTIAL_COLUMN}{_CLOSING_CALLS}\s+(?:not\s+)?between\s+(?P<values>{_OPERAND}\)*\s+and\s+{_OPERAND})",
        rf"{_CREDENTIAL_COLUMN}(?!=\d{{1,3}}\b){_CLOSING_CALLS}{_OPERATOR}(?P<values>{_OPERANDS}|'[^\s'\"]+)",
        rf"\([\w.` ]{{0,100}}?{_CREDENTIAL_COLUMN}\)*\s*,\s*(?!\d)(?P<values>{_OPERANDS})",
    )
]
_RIGHT_HAND_COLUMN = rf"{_OPERATOR}{_OPENING_CALLS}[\w.`]{{0,100}}?{_CREDENTIAL_COLUMN}"
_HAS_RIGHT_HAND_COLUMN = re.compile(_RIGHT_HAND_COLUMN, re.I)
_REVERSED_COMPARISON = re.compile(rf"(?P<values>{_LITERAL})\)*{_RIGHT_HAND_COLUMN}", re.I)
_MASKED_VALUE = re.compile(rf"{_LITERAL}|'\S+", re.I)


def redact_credentials(text: str) -> str:
    """Return `text` with the users, passwords, tokens and signatures of its URLs and settings masked.

    >>> redact_credentials("s3a://AKIA:wJal/rXU@shop/baskets")
    's3a://***@shop/baskets'
    >>> redact_credentials("https://shop.example/baskets.csv?sv=2024&sig=Zm9v")
    'https://shop.example/baskets.csv?***'
    >>> redact_credentials("token IN ('a1', 'b2') AND country = 'France'")
    "token IN (***, ***) AND country = 'France'"
    """
    return _SETTING.sub(rf"\1{_MASK}", _redact_comparisons(_redact_urls(text)))


def redact_json(value: Any) -> Any:
    """Redact each string in the JSON `value`. Lists contain items, so `has_password=yes` is kept in them."""
    if isinstance(value, dict):
        return {_redact_urls(key): redact_json(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_redact_urls(part) if isinstance(part, str) else redact_json(part) for part in value]
    return redact_credentials(value) if isinstance(value, str) else value


def _redact_comparisons(text: str) -> str:
    """Mask each SQL literal in `text` that is compared with a credential-like column."""
    if _HAS_CREDENTIAL_WORD.search(text):
        for comparison in _COMPARISONS:
            text = comparison.sub(_mask_values, text)
        if _HAS_RIGHT_HAND_COLUMN.search(text):  # the next search is quadratic in the number of quotes
            text = _REVERSED_COMPARISON.sub(_mask_values, text)
    return text


def _mask_values(comparison: re.Match[str]) -> str:
    text, (start, end) = comparison.string, comparison.span("values")
    values = _MASKED_VALUE.sub(_MASK, comparison["values"])
    return text[comparison.start() : start] + values + text[end : comparison.end()]


def _redact_urls(text: str) -> str:
    return _URL.sub(_mask_signed_query, _USER_INFO.sub(f"{_MASK}@", text))


def _mask_signed_query(url: re.Match[str]) -> str:
    base_url, query = url.groups()
    return f"{base_url}{query[0]}{_MASK}" if _SIGNED_QUERY.search(query) else url[0]
