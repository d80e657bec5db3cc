"""The report from `file://`, in Chromium and in Firefox, with a mouse and on a phone."""

import shutil
import time
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import algatross
from algatross.runs.checkpoints import write_checkpoint
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front
from algatross.viz.report.page import write_report
from tests.support.archipelago import plain
from tests.support.firefox import open_firefox
from tests.viz.test_report import copy_with_front

pytestmark = pytest.mark.system
DESKTOP, PHONE = {"width": 1400, "height": 900}, {"width": 390, "height": 800}
NAMES = [f"closest_landmark_distance_{n}" for n in range(10)]


class Viewer:
    def __init__(self, page, is_phone, is_firefox):
        self.page, self.js, self.is_phone, self.is_firefox = (
            page,
            page.evaluate,
            is_phone,
            is_firefox,
        )

    def open(self, path, fragment=""):
        self.page.goto("about:blank")
        self.page.goto(path.as_uri() + fragment)
        self.wait("document.body?.dataset.ready")

    def wait(self, condition):
        for _ in range(300):
            if found := self.js(condition):
                return found
            time.sleep(0.1)
        raise AssertionError(f"Never true: {condition}")

    def set(self, selector, value, field="value"):
        self.js(f"""((x) => {{
            x.{field} = {value!r};
            ["input", "change"].forEach((y) => x.dispatchEvent(new Event(y, {{bubbles: true}})));
        }})(document.querySelector({selector!r}))""")

    def text(self, name):
        return self.js(f"byId({name!r}).innerText")

    def press_front(self, x, y):
        """Click or tap at a place in the front's own coordinates."""
        x, y = self.js(f"""(() => {{
            byId("front").scrollIntoView({{block: "center"}});
            const area = document.querySelector("#front .nsewdrag").getBoundingClientRect();
            const [x, y] = toPixels({x}, {y});
            return [area.left + x, area.top + y];
        }})()""")
        time.sleep(0.4)  # Two clicks in less would be a double click.
        if self.is_firefox:
            self.page.press(x, y, "touch" if self.is_phone else "mouse")
        else:
            (self.page.touchscreen.tap if self.is_phone else self.page.mouse.click)(x, y)

    def list_boxes(self, selector):
        return self.js(f"""[...document.querySelectorAll({selector!r})].map((x) => {{
            const {{ left, top, right, bottom }} = x.getBoundingClientRect();
            return [x.textContent, left, top, right, bottom];
        }})""")


@pytest.fixture(scope="module", params=["chromium", "chromium phone", "firefox", "firefox phone"])
def viewer(request, browser, tmp_path_factory):
    """A phone is narrow, has a touch screen, and prefers a dark theme."""
    is_phone = "phone" in request.param
    viewport = PHONE if is_phone else DESKTOP
    if "firefox" in request.param:
        with open_firefox(tmp_path_factory.mktemp("profile"), viewport, is_phone) as page:
            yield Viewer(page, is_phone, True)
            assert page.errors == []
        return
    phone = {"has_touch": True, "is_mobile": True, "color_scheme": "dark"} if is_phone else {}
    page, errors = browser.new_page(viewport=viewport, offline=True, **phone), []
    page.on("pageerror", errors.append)
    yield Viewer(page, is_phone, False)
    page.close()
    assert errors == []


def report(*runs):
    return write_report([*map(str, runs)], str(runs[0].parent), 0, False, print)


@pytest.fixture(scope="module")
def seeds(tag_run, tmp_path_factory):
    """Two runs of four epochs. The second's end a little later. Each front has its own ids."""
    folder, runs = tmp_path_factory.mktemp("seeds"), []
    for name, delay in (("seed 1", 0), ("seed 2", 2400)):
        run = RunFolder(shutil.copytree(tag_run, folder / name))
        snapshot = run.checkpoint().snapshot()
        fronts = {x: read_front(run.checkpoint(), x).only([0, 0]) for x in snapshot.mainlands}
        for epoch in range(4):
            shutil.rmtree(run.epoch_folder(epoch), ignore_errors=True)
            records = {}
            for (side, front), offset in zip(fronts.items(), (0, 1000), strict=True):
                teams = replace(front.teams, ids=offset + 10 * epoch + np.arange(2))
                scores = np.array([[2.0, 2], [1, 1]]) + offset + epoch + delay / 600
                made = replace(front, teams=teams, scores=scores).to_record()
                saved = snapshot.mainlands[side]
                records[side] = replace(saved, arrays={**saved.arrays, **made.arrays})
            steps = 100_000 * (epoch + 1) + delay
            write_checkpoint(
                run.epoch_folder(epoch),
                replace(snapshot, epoch=epoch, env_steps=steps, mainlands=records),
            )
        runs.append(run.path)
    return report(*runs)


@pytest.fixture(scope="module")
def many(tag_run, tmp_path_factory):
    """By number of objectives, a run and its report."""
    runs = {}
    for count in (3, 4, 10):
        scores = np.random.default_rng(count).random((6, count))
        run = copy_with_front(tag_run, tmp_path_factory.mktemp("many") / "run", scores, NAMES)
        runs[count] = run, report(run)
    return runs


@pytest.fixture(scope="module")
def limited(tag_config):
    settings = ["composition={capacity: 2}", "constraints={tag_score: {min: 1e6}}"]
    return report(algatross.train(tag_config, [f"mainlands.predators.{x}" for x in settings]))


def test_runs_are_shown_at_like_steps_and_keep_their_epoch(viewer, seeds):
    viewer.open(seeds)
    viewer.set("#epoch", 1)
    legend = viewer.text("front-legend")
    assert "seed 1: epoch 1, 200,000 steps" in legend
    assert "seed 2: epoch 1, 202,400 steps" in legend
    viewer.set("#epoch", 2)
    for run in (1, 0, 1):
        viewer.set("#entry", run, "selectedIndex")
        assert viewer.text("epoch-text").startswith("2, after")
    assert viewer.js("byId('front').data[0].line.shape") == "vh"


def test_the_view_comes_back_and_can_be_shared(viewer, seeds):
    viewer.open(seeds)
    viewer.set("#contest", 1, "selectedIndex")
    viewer.set("#epoch", 2)
    viewer.set("#preferences input", 0.1)
    viewer.press_front(1004, 1004)
    viewer.wait("location.hash.includes('team=1020')")
    controls = "[...document.querySelectorAll('input, select')].map((x) => x.value)"
    state = f"[location.href, byId('python').innerText, {controls}]"
    before = viewer.js(state)
    assert 'mainland="predators", epoch=2, team=1020' in before[1]
    viewer.page.goto("about:blank")
    viewer.page.go_back()
    viewer.wait("document.body?.dataset.ready")
    assert viewer.js(state) == before
    viewer.open(seeds, before[0][before[0].index("#") :])
    assert viewer.js(state) == before
    viewer.set("#epoch", 1)
    assert "Team 1020 is not on the front at epoch 1" in viewer.text("preference-note")
    viewer.open(seeds, "#front=length&run=gone&epoch=x&team=y&weights=z&plot=1,9,9")
    assert viewer.text("epoch-text").startswith("3, after")


def test_resetting_the_axes_shows_the_front_that_is_chosen(viewer, seeds):
    if viewer.is_phone:
        pytest.skip("A chart on a touch screen does not zoom.")
    viewer.open(seeds)
    viewer.set("#contest", 1, "selectedIndex")
    viewer.js("Plotly.relayout('front', {'xaxis.range': [0, 1]}).then(() => 0)")
    viewer.js("document.querySelector('#front [data-title=\"Reset axes\"]').click()")
    viewer.wait(
        "((range) => range[0] > 990 && range[1] > 1009)(byId('front')._fullLayout.xaxis.range)"
    )


@pytest.mark.parametrize("count", [3, 4, 10])
@pytest.mark.sample(2)
def test_many_objectives_have_whole_names_lines_to_click_and_bounds(viewer, many, count):
    run, path = many[count]
    viewer.open(path)
    ((_, left, _, right, _),) = viewer.list_boxes("#front")
    names = [x for x in viewer.list_boxes("#front .annotation-text") if "landmark" in x[0]]
    assert [x[0].partition(" ")[0] for x in names] == NAMES[:count]
    assert all(left <= x[1] and x[3] <= right for x in names)
    assert all(above[4] <= below[2] for above, below in pairwise(names))

    front = read_front(RunFolder(run).checkpoint(), None)
    signed = front.scores * front.signs
    middles = ((signed - signed.min(0)) / np.ptp(signed, axis=0))[:, 1:3].mean(1)
    room = np.sort(np.abs(middles[:, None] - middles))[:, 1]
    row = next(x for x in np.argsort(-room) if 100 + x != algatross.load_team(run).id)
    viewer.press_front(middles[row], 1.5)
    viewer.wait(f"byId('team-id').value === '{100 + row}'")

    least = round(float(np.sort(front.scores[:, 0])[-3:-1].mean()), 4)
    viewer.set("#preferences input[type=number]", least)
    wanted = algatross.load_team(run, where={NAMES[0]: {"min": least}})
    assert viewer.js("byId('team-id').value") == str(wanted.id)
    assert "2 of 6 teams are within" in viewer.text("preference-note")
    viewer.set("#preferences input[type=number]", 9)
    assert "No team is within" in viewer.text("preference-note")
    assert viewer.js("document.documentElement.scrollWidth <= innerWidth")


def test_curves_have_a_legend_and_whole_epochs(viewer, seeds):
    viewer.open(seeds)
    viewer.set("#axis", "epoch")
    viewer.js("byId('curves').scrollIntoView()")
    viewer.wait("byId('curves').firstChild.layout?.xaxis.title.text === 'epoch'")
    assert viewer.text("curve-legend").split("\n") == ["seed 1", "seed 2"]
    lines = viewer.js("byId('curves').firstChild.data.map((x) => x.line.color)")
    swatches = "[...document.querySelectorAll('#curve-legend .swatch')]"
    assert lines == viewer.js(f"{swatches}.map((x) => x.style.backgroundColor)")
    assert len(set(lines)) == 2
    assert [x[0] for x in viewer.list_boxes("#curves > :first-child .xtick")] == ["0", "1"]


def test_the_page_fits_its_screen_and_follows_the_theme(viewer, seeds):
    viewer.open(seeds)
    viewer.js("byId('archives').scrollIntoView()")
    viewer.wait("byId('cross-play').firstChild?.data && !waiting.size")
    width = (PHONE if viewer.is_phone else DESKTOP)["width"]
    assert viewer.js("document.documentElement.scrollWidth") <= width
    assert all(x[1] >= 0 and x[3] <= width for x in viewer.list_boxes(".gtitle, select"))
    ((_, _, top, _, _),) = viewer.list_boxes("#timeline")
    assert abs(top) < 1, "The epoch slider stays beside the archives."
    card = "#1b222b" if viewer.is_phone else "#ffffff"
    assert viewer.js("byId('front').layout.paper_bgcolor") == card
    assert bool(viewer.list_boxes(".modebar-btn")) != viewer.is_phone


def test_a_swipe_or_the_wheel_over_a_chart_scrolls_the_page(viewer, seeds, many):
    if viewer.is_firefox:
        pytest.skip("Firefox does not scroll for a simulated swipe.")
    for path in (seeds, many[3][1]):
        viewer.open(path)
        ((_, left, top, right, _),) = viewer.list_boxes("#front .nsewdrag")
        x, y = (left + right) / 2, top + 200
        if viewer.is_phone:
            session = viewer.page.context.new_cdp_session(viewer.page)
            steps = [
                ("touchStart", 0),
                *(("touchMove", n) for n in range(20, 160, 20)),
                ("touchEnd", 0),
            ]
            for kind, moved in steps:
                points = [{"x": x, "y": y - moved}] * (kind != "touchEnd")
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        else:
            viewer.page.mouse.move(x, y)
            viewer.page.mouse.wheel(0, 150)
        viewer.wait("scrollY > 50")


def test_a_plain_learner_is_not_offered_sliders(viewer, tmp_path):
    viewer.open(report(algatross.train(plain(log_dir=str(tmp_path), epochs=0))))
    assert "matters" not in viewer.js("document.querySelector('main').innerText")
    assert viewer.js("byId('preferences').hidden")


def test_a_front_with_make_ups_says_if_it_misses_its_constraints(viewer, limited):
    viewer.open(limited, "#front=1")
    assert "No team keeps within the constraints" in viewer.text("preference-note")
    assert "tag_score (constraint)" in viewer.text("scores")
    assert "adversary" in viewer.wait("byId('make-up-teams').data?.map((x) => x.name)")
