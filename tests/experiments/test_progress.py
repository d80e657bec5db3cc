import io

from rich.console import Console

from algatross.config.loader import read_tree, to_config
from algatross.experiments.progress import Bar, Lines

BEFORE = {"epoch": 1, "env_steps": 20_000, "seconds": 2.0}
NOW = {
    "epoch": 2,
    "env_steps": 50_000,
    "seconds": 5.0,
    "[red]/best_fitness": 1.5,
    "prey/hypervolume": 6.0,
}


def config(**keys):
    return to_config(read_tree({"env": "simple_tag", **keys}))


def test_piped_progress_is_one_plain_line_an_epoch(capsys):
    Lines(config(epochs=10)).show(NOW, BEFORE)
    Lines(config(max_env_steps=100_000)).show(NOW, BEFORE)
    scores = "| [red] best fitness 1.5 | prey hypervolume 6"
    assert capsys.readouterr().err.splitlines() == [
        f"epoch 2/10, 50,000 steps, 10,000 steps/s, 0:00:24 left {scores}",
        f"epoch 2, 50,000 steps, 10,000 steps/s, 0:00:06 left {scores}",
    ]


def test_a_terminal_gets_a_bar_and_names_stay_text():
    screen = io.StringIO()
    bar = Bar(config(epochs=10), Console(file=screen, force_terminal=True, width=100))
    bar.show(NOW, BEFORE)
    bar.close()
    for shown in ("━", "0:00:24 left", "10,000 steps/s", "[red]", "hypervolume"):
        assert shown in screen.getvalue()
