"""Composes the README that explains a run folder to someone who opens it."""

import re

from algatross.config.schema import Config
from algatross.runs.folder import RunFolder
from algatross.runs.metrics import Metrics, extract_best_scores

_GUIDE = """\
| File | Holds |
|---|---|
| `front-*.png`, `archive-*.png`, `progress.png` | The latest plots |
| `epoch-*/mainlands/*/front.csv` | The trained teams and their scores, one row each |
| `hall_of_fame.csv` and `payoffs.csv`, beside it | If sides co-evolve, their past teams |
| `epoch-*/islands/*/archive.csv` | Each island's members |
| `config.yml` | Every setting |
| `metrics.jsonl` | A line for each epoch |

Epoch folders have checksums, so edit only copies of their files. From this folder:

```bash
algatross report .    # a page on which to choose a team
algatross evaluate .  # scores on fresh episodes
algatross resume .    # goes on training
```

This file is written again at each checkpoint.
"""


def format_readme(run: RunFolder, config: Config, latest: Metrics) -> str:
    """Return the Markdown of a run's README, given the metrics of its `latest` epoch."""
    lines = [f"# An Algatross run: {_code(config.algorithm.name)} on {_code(config.env.name)}", ""]
    lines.append(f"- Status: {run.info['status']}")
    if reason := run.info.get("reason"):
        lines.append(f"- Why: {_code(reason)}")
    if latest:
        lines.append(f"- Epoch {latest['epoch']}, after {latest['env_steps']:,} world steps")
    for mainland, scores in extract_best_scores(latest).items():
        listed = ", ".join(f"{_code(name)} {value:.4g}" for name, value in scores.items())
        lines.append(f"- The best of {_code(mainland)}: {listed}")
    return "\n".join([*lines, "", _GUIDE])


def _code(text: str) -> str:
    """Return `text` as a Markdown code span, so that it is shown literally."""
    text = " ".join(text.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
