"""Jinja resolves names when a branch runs, so a rename could break a rare sentence unnoticed."""

import pytest
from jinja2 import nodes

from cmgl_utils import plots
from cmgl_utils.reporting.chapter import Chapter
from cmgl_utils.reporting.macros import TEMPLATES


@pytest.mark.parametrize("name", TEMPLATES.list_templates(extensions=["jinja"]))
def test_section_uses_only_existing_filters_and_functions(name):
    tree = TEMPLATES.parse(TEMPLATES.loader.get_source(TEMPLATES, name)[0])
    filters = list(tree.find_all(nodes.Filter))
    used = {node.name for node in filters}
    used |= {node.args[0].value for node in filters if node.name == "map" and node.args}
    assert used <= TEMPLATES.filters.keys()
    namespaces = {"plots": plots, "run": Chapter}
    for call in tree.find_all(nodes.Call):
        namespace = getattr(getattr(call.node, "node", None), "name", None)
        if isinstance(call.node, nodes.Getattr) and namespace in namespaces:
            assert hasattr(namespaces[namespace], call.node.attr)
