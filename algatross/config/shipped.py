"""Locates the presets, example configs and JSON Schema that come with Algatross."""

from pathlib import Path

_HERE = Path(__file__).parent
# A wheel holds a copy of the repository's config/ folder.
_EXAMPLES = _HERE / "examples" if (_HERE / "examples").is_dir() else _HERE.parents[1] / "config"
_FOLDERS = {"preset": _HERE / "presets", "example": _EXAMPLES}
SCHEMA = _HERE / "schema.json"
QUICK_EXAMPLE = "simple_tag/test_algatross"


def list_shipped_files(kind: str) -> dict[str, Path]:
    """Return the YAML files of a kind, `preset` or `example`, by name. Other kinds have none."""
    if kind not in _FOLDERS:
        return {}
    files = sorted(_FOLDERS[kind].rglob("*.yml"))
    return {file.relative_to(_FOLDERS[kind]).with_suffix("").as_posix(): file for file in files}
