from algatross.runs.folder import RunFolder
from algatross.viz import plots
from algatross.viz.plot_data import collect_plot_data
from tests.support.commands import ROOT


def test_a_plot_does_not_depend_on_those_drawn_before_it():
    runs = [RunFolder(ROOT / "tests/runs/fixtures/v1" / name) for name in ("ippo", "moaim")]

    def pictures(epoch):
        snapshots = [run.checkpoint(epoch).snapshot() for run in runs]
        return [
            plots.draw_plot(plot_data)
            for each in snapshots
            for plot_data in collect_plot_data(each)
        ]

    plots._make_axes.cache_clear()
    fresh = pictures(1)
    assert len({*fresh, *pictures(0)}) == 6
    assert pictures(1) == fresh
