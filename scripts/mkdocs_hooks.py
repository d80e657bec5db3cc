"""Adds two kinds of page to the manual's site: the public API, and the files that it links to."""

import importlib
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

ROOT = Path(__file__).parents[1]
_OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)\)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Make a page from the docstrings of each public module, and one for each linked file."""
    for name in ("algatross", "algatross.learning"):
        module, lines = importlib.import_module(name), [f"# {name}"]
        for public in module.__all__:
            found = getattr(module, public)
            lines.append(f"## {public}")
            if getattr(found, "__module__", "").startswith("algatross."):
                lines.append(f"::: {found.__module__}.{found.__qualname__}")
            else:
                lines.append(f"This is `{found!r}`.")
        files.append(File.generated(config, f"api/{name}.md", content="\n\n".join(lines)))
    texts = [page.read_text("utf-8") for page in ROOT.glob("docs/*.md")]
    for path in sorted({path for text in texts for path in _OUTSIDE.findall(text)}):
        listing = f"`````{Path(path).suffix[1:]}\n{(ROOT / path).read_text('utf-8')}\n`````"
        content = f"---\nsearch:\n  exclude: true\n---\n# {path}\n\n{listing}"
        unlisted = InclusionLevel.NOT_IN_NAV
        files.append(
            File.generated(config, f"files/{path}.md", content=content, inclusion=unlisted)
        )
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    """Lead links to files outside `docs/` to their pages."""
    return _OUTSIDE.sub(r"](files/\1.md)", markdown)
