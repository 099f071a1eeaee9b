"""The report's data format: a JSON header and numeric columns, compressed into one Base64 string.

`templates/modules/decoding.js` reads it.
"""

import base64
import json
import struct
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Columns = Mapping[str, NDArray[Any]]  # each of type uint32 or float64

_COUNT_NAMES = ("support_count", "antecedent_count", "consequent_count", "baskets")


def encode_page_data(header: Mapping[str, Any], columns: Columns) -> str:
    """Return Base64 of the deflated length of the JSON, the JSON, and the bytes of each of `columns`.

    A column is stored byte plane by byte plane, which compresses best. A measure that the page can compute
    from the counts, bit for bit, is only named.
    """
    derived = _find_derived_columns(columns)
    stored = {name: values for name, values in columns.items() if name not in derived}
    layout = {
        "storedColumns": [[name, values.dtype.name, len(values)] for name, values in stored.items()],
        "derivedColumns": list(derived.values()),
    }
    document = json.dumps({**header, **layout}, separators=(",", ":"), allow_nan=False).encode()
    planes = (
        np.ascontiguousarray(values).view(np.uint8).reshape(-1, values.itemsize).T.tobytes()
        for values in stored.values()
    )
    payload = b"".join([struct.pack("<I", len(document)), document, *planes])
    return base64.b64encode(zlib.compress(payload)).decode()


def _find_derived_columns(columns: Columns) -> dict[str, tuple[str, str]]:
    """Return the `(prefix, measure)` of each of `columns` that equals its formula in `decoding.js`."""
    derived = {}
    for prefix in (name.removesuffix("baskets") for name in columns if name.endswith("baskets")):
        if not all(prefix + name in columns for name in _COUNT_NAMES):
            continue
        count, antecedent, consequent, total = (columns[prefix + name] for name in _COUNT_NAMES)
        with np.errstate(all="ignore"):
            measures = {
                "support": count / total,
                "confidence": count / antecedent,
                "lift": count * total / (antecedent * consequent),
                "leverage": (count * total - antecedent * consequent) / (total * total),
                "conviction": antecedent * (total - consequent) / (total * (antecedent - count)),
            }
        for measure, values in measures.items():
            if prefix + measure in columns and np.array_equal(columns[prefix + measure], values, True):
                derived[prefix + measure] = prefix, measure
    return derived
