"""The package's import graph."""

import re
from graphlib import TopologicalSorter

from cmgl_utils.reporting.source import SOURCE


def test_imports_follow_layer_order():
    layers = "datasets data io graphs models baselines evaluation analysis plots reporting".split()
    violations = set()
    for index, layer in enumerate(layers):
        for path in (SOURCE / "cmgl_utils" / layer).rglob("*.py"):
            imported = re.findall(r"(?m)^from cmgl_utils\.(\w+)", path.read_text("utf-8"))
            violations |= {(path.name, name) for name in imported if name in layers[index + 1 :]}
    assert violations == {("methods.py", "baselines")}  # the registry of all methods


def test_imports_have_no_cycles():
    imports = {}
    for path in (SOURCE / "cmgl_utils").glob("*/**/*.py"):
        matches = re.findall(
            r"(?m)^from (cmgl_utils[\w.]+) import ([\w, ]*)", path.read_text("utf-8")
        )
        name = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        imports[name] = {module for module, _ in matches}
        imports[name] |= {f"{module}.{n}" for module, names in matches for n in names.split(", ")}
    assert "cmgl_utils.models.serialization.model_file" in imports["cmgl_utils.models.cmgl"]
    TopologicalSorter(imports).prepare()
