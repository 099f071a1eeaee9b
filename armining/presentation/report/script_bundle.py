"""Concatenation of the report's ES modules into one inline script."""

import re
from graphlib import TopologicalSorter
from importlib.resources import files

_IMPORT_PATTERN = re.compile(r'^import \{[^}]*\} from "\./([\w-]+\.js)";\n', re.MULTILINE)


def bundle_modules() -> str:
    """Return all modules without their import statements, each after those that it imports.

    The modules then share one scope, so their top-level names must be distinct and imports not renamed.
    """
    directory = files("armining.presentation.report") / "templates" / "modules"
    names = sorted(path.name for path in directory.iterdir() if path.name.endswith(".js"))
    sources = {name: (directory / name).read_text(encoding="utf-8") for name in names}
    imports = {name: _IMPORT_PATTERN.findall(source) for name, source in sources.items()}
    return "\n".join(
        _IMPORT_PATTERN.sub("", sources[name]) for name in TopologicalSorter(imports).static_order()
    )
