import shutil

from algatross.analysis import plots
from tests.support.commands import ROOT


def test_a_picture_owes_nothing_to_those_drawn_before_it(tmp_path):
    runs = shutil.copytree(ROOT / "tests/runs/fixtures/v1", tmp_path / "runs")

    def pictures(epoch):
        for run in ("ippo", "moaim"):
            plots.plot_epoch(runs / run / epoch)
        return [path.read_bytes() for path in sorted(runs.glob(f"*/{epoch}/*/*/*.png"))]

    plots._made.cache_clear()
    fresh = pictures("epoch-0001")
    assert len({*fresh, *pictures("epoch-0000")}) == 6
    assert pictures("epoch-0001") == fresh
