"""The YAML files that come with Algatross."""

from pathlib import Path

_HERE = Path(__file__).parent
# A wheel holds a copy of the repository's config/ folder.
_EXAMPLES = _HERE / "examples" if (_HERE / "examples").is_dir() else _HERE.parents[1] / "config"
_FOLDERS = {"preset": _HERE / "presets", "example": _EXAMPLES}
SCHEMA = _HERE / "schema.json"
QUICK_EXAMPLE = "simple_tag/test_algatross"


def shipped_files(kind: str) -> dict[str, Path]:
    """Each `preset` or each `example`, by name. There are none of any other kind."""
    if kind not in _FOLDERS:
        return {}
    files = sorted(_FOLDERS[kind].rglob("*.yml"))
    return {file.relative_to(_FOLDERS[kind]).with_suffix("").as_posix(): file for file in files}
