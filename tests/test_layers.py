"""The shape of the package. import-linter holds the order of its layers."""

from graphlib import TopologicalSorter

import grimp

from tests.support.commands import ROOT


def test_no_module_can_reach_itself():
    """grimp counts the imports inside functions, and those for type checkers."""
    graph = grimp.build_graph("algatross", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "algatross.experiments.ray_experiment" in imports["algatross.cli.training"]
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_the_top_level_holds_only_entry_points():
    names = {path.name for path in ROOT.glob("algatross/*.py")}
    assert names == {"__init__.py", "__main__.py", "learning.py"}
