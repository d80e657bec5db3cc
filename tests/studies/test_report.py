"""Study reports, tested on made-up fronts so that every figure can be worked out by hand."""

import json
from dataclasses import replace

import pytest

from algatross.core.snapshot import Table
from algatross.studies.design import Design
from algatross.studies.history import EpochScores
from algatross.studies.report import write_report
from algatross.studies.results import Result, TaskResults
from tests.support.commands import written
from tests.support.studies import orchard_task, rows_of, small_study

# Apples are maximised and pears minimised. From (0, 4) these fronts have hypervolumes 6, 4 and 3.
FULL, MIDDLE, END = [[1, 1], [2, 2], [3, 3]], [[2, 2], [1, 3]], [[1, 1]]
FRONTS = {"nsga2": [FULL, MIDDLE], "a, b": [END, MIDDLE], "nsga2: only": [END]}


def task(objectives=None, **keys):
    mainlands = {"harvest": {"objectives": objectives or {"apples": "max", "pears": "min"}}}
    corner = {"reference_point": {"apples": 0, "pears": 4}} if objectives is None else {}
    return orchard_task(mainlands=mainlands) | corner | keys


def report(folder, tasks, fronts=FRONTS, **changes):
    """Write the report of a made-up study, and return its text.

    Each run has `END` after 100 steps and 1 second, and its own front after 300 and 6 seconds.
    """
    algorithms = {"nsga2": None, "a, b": {"algorithm": "nsga2"}}
    study = small_study(folder, tasks=tasks, algorithms=algorithms, seeds=[1, 2], env_steps=300)
    design, found = Design(written(folder / "study.yml", study | changes)), {x: {} for x in tasks}
    for name, algorithm in design.pairs():
        for run in design.reported_runs(name, algorithm, {}):
            for last in fronts[str(run.method)][run.config.seed - 1 :][:1]:
                first = [[1] * len(last[0])]
                history = [
                    EpochScores(0, 100, 1, [0], first),
                    EpochScores(1, 300, 6, [7, 8, 9], last),
                ]
                found[name].setdefault(run.method, []).append(Result(run, history))
    # With random play at the reference point, the runs alone make the pooled front.
    idle = [replace(each, random_play=each.reference[None]) for each in design.tasks.values()]
    results = [TaskResults(each, found[each.name]) for each in idle]
    return write_report(folder, design.study, results, [], Table([], []))


def read_numbers(path, *columns, **wanted):
    return [float(row[column]) for row in rows_of(path, **wanted) for column in columns]


def test_all_runs_of_a_task_share_one_reference_and_one_scale(tmp_path, no_pictures):
    text = report(tmp_path, {"t": task()})
    assert read_numbers(tmp_path / "runs.csv", "hypervolume") == [6, 4, 3, 4]
    assert read_numbers(tmp_path / "scales.csv", "reference", "ideal") == [0, 3, 4, 1]
    # Scaled, END is (1/3, 1), and the pooled front goes on to (2/3, 2/3) and (1, 1/3).
    names = ("hypervolume_share", "expected_utility", "igd_plus", "cardinality", "sparsity")
    end = read_numbers(tmp_path / "runs.csv", *names, algorithm="a, b", seed="1")
    assert end == pytest.approx([1 / 2, 2 / 3, 1 / 3, 1, 0])
    assert read_numbers(tmp_path / "runs.csv", "sparsity")[0] == pytest.approx(2 / 9)
    assert read_numbers(tmp_path / "improvement.csv", "probability") == [3.5 / 4]
    assert "| nsga2 | 2 | 5 | 83.3% |" in text
    assert "| 0.88 (too few seeds) | too few seeds |" in text
    fronts = tmp_path / "tasks/t/fronts.csv"
    assert read_numbers(fronts, "team", "apples", "pears", algorithm="nsga2", seed="2") == [7, 2, 2]
    for axis, marks in (("env_steps", [100, 200, 300]), ("seconds", [2, 4, 6])):
        curve = {"algorithm": "nsga2", "axis": axis}
        assert read_numbers(tmp_path / "curves.csv", "at", **curve) == marks
        shares = read_numbers(tmp_path / "curves.csv", "hypervolume_share", **curve)
        assert shares == pytest.approx([1 / 2, 1 / 2, 5 / 6])


def test_shares_are_of_what_is_true_and_tasks_are_pooled(tmp_path, no_pictures):
    tasks = {
        "front": task(true_front={"apples": [4, 2], "pears": [2, 0]}),
        "volume": task(true_hypervolume=24),
    }
    report(tmp_path, tasks, settings={"only": {"tasks": "front", "algorithms": "nsga2"}})
    wanted = {"algorithm": "nsga2", "setting": "default", "indicator": "hypervolume_share"}
    pooled = (4 / 12 + 6 / 24) / 2
    shares = read_numbers(tmp_path / "summary.csv", "iqm", **wanted)
    assert shares == pytest.approx([5 / 12, 5 / 24, pooled])
    assert not rows_of(tmp_path / "summary.csv", task="(all)", setting="only")

    data = json.loads((tmp_path / "marl_eval.json").read_text())
    shapes = {
        (name, task_name): {method: list(runs) for method, runs in methods.items()}
        for name, by_task in data.items()
        for task_name, methods in by_task.items()
    }
    common = {"nsga2": ["seed_1", "seed_2"], "a; b": ["seed_1", "seed_2"]}
    assert shapes == {
        ("study", "front"): common,
        ("study", "volume"): common,
        ("study/front", "front"): {name: ["seed_1"] for name in [*common, "nsga2: only"]},
    }
    run = data["study"]["front"]["nsga2"]["seed_1"]
    assert [(key, x.get("step_count"), x["hypervolume"]) for key, x in run.items()] == [
        ("step_1", 100, [3]),
        ("step_2", 200, [3]),
        ("step_3", 300, [6]),
        ("absolute_metrics", None, [6]),
    ]


def test_three_objectives_are_drawn_and_teams_beyond_the_reference_are_counted(tmp_path):
    fronts = {"nsga2": [[[1, 2, 3], [-50, 9, 0]]], "a, b": [[[3, 2, 1]], [[2, 2, 2]]]}
    tasks = {"t 1.5": task({"apples": "max", "pears": "max", "ripe": "max"})}
    assert "being no better than that point: 1." in report(tmp_path, tasks, fronts)
    for name in ("fronts", "env_steps", "seconds"):
        assert (tmp_path / f"tasks/t 1.5/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"tasks/t 1.5/{name}.pdf").read_bytes().startswith(b"%PDF")


def test_text_never_becomes_a_formula_and_numbers_stay_numbers():
    table = Table(["a"], [["=1+1", " @x", "-y", -1.5, None]])
    assert table.to_csv() == "a\n'=1+1,' @x,'-y,-1.5,\n"


def test_a_paper_gets_a_table_tests_and_attainment_surfaces(tmp_path):
    fronts = {"nsga2": [FULL, FULL, FULL, MIDDLE, MIDDLE], "a, b": [END] * 5}
    text = report(tmp_path, {"t_1": task()}, fronts, seeds=[1, 2, 3, 4, 5])
    (p,) = read_numbers(tmp_path / "improvement.csv", "adjusted_p")
    assert p < 0.01
    assert f"| 1.00 [0.48, 1.00] | {p:.2g} |" in text
    row = r"t\_1 & \textbf{88.9} [66.7, 100.0] & 50.0$^\dagger$ [50.0, 50.0] \\"
    assert row in (tmp_path / "summary.tex").read_text().splitlines()
    for surface, corners in (("best", FULL), ("median", FULL), ("worst", [[2, 2]])):
        found = rows_of(tmp_path / "tasks/t_1/attainment.csv", algorithm="nsga2", surface=surface)
        assert sorted([float(x["apples"]), float(x["pears"])] for x in found) == corners
    assert (tmp_path / "tasks/t_1/attainment.pdf").read_bytes().startswith(b"%PDF")
