"""The manual's commands are run as they are written, and its facts are held to the code."""

import os
import re
import socket
import subprocess

import pytest
import yaml
from typer.main import get_command

import algatross
from algatross.cli.commands import app
from algatross.experiments.jobs import prepare_job
from tests.support.commands import ROOT

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def followed(page, folder):
    """Runs its bash and Python blocks in order, in a stand-in for a fresh clone."""
    (folder / ".venv").symlink_to(ROOT / ".venv")
    (folder / "startup.sh").write_text(f'#!/bin/sh\nexec "{ROOT}/startup.sh"')
    (folder / "startup.sh").chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    blocks = re.findall(r"```(bash|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    script = "".join(x if kind == "bash" else f"python - <<'END'\n{x}END\n" for kind, x in blocks)
    script = script.replace("./scripts/", f"'{ROOT}'/scripts/").replace("8000", port)
    # The test command, given one test, so that it does not come back here.
    environment = os.environ | {
        "PYTEST_ADDOPTS": "tests/core/test_seeding.py",
        "no_proxy": "127.0.0.1",
    }
    line = ["bash", "-ec", f"trap 'jobs -p | xargs -r kill; wait' EXIT\n{script}"]
    done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "authentication" not in done.stderr
    return done.stdout


@pytest.mark.system
def test_every_command_of_the_readme(tmp_path):
    output = followed("README.md", tmp_path)
    assert " passed in " in output
    assert '{"actions":{"adversary_0":[' in output
    made = {path.suffix for path in (tmp_path / "experiments/tag").rglob("*")}
    assert {".html", ".gif", ".onnx"} <= made


@pytest.mark.system
@pytest.mark.slow
def test_every_command_of_the_tutorial(tmp_path):
    output = followed("docs/tutorial.md", tmp_path)
    assert float(re.search(r"(\S+) tags an episode", output)[1]) > 3  # Random play makes 0.73.
    assert "ONNX agrees: True" in output
    assert '{"actions":{"adversary_0":[' in output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles]


def test_the_contents_list_every_page():
    contents = (ROOT / "docs/index.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.name})" not in contents] == ["index.md"]


def test_the_references_have_every_public_name_and_every_flag():
    api, commands = ((ROOT / "docs" / name).read_text() for name in ("api.md", "commands.md"))
    assert [name for name in algatross.__all__ if not re.search(rf"`{name}\b", api)] == []
    for name, command in get_command(app).commands.items():
        flags = [flag for each in command.params for flag in each.opts if flag.startswith("--")]
        assert [x for x in [f"`{name}", *flags] if x not in commands] == []


def test_every_message_in_the_faq_is_one_of_ours():
    source = " ".join(path.read_text() for path in ROOT.glob("algatross/**/*.py"))
    source = re.sub(r'"\s+f?"', "", source)
    messages = re.findall(r"^\| `(.+?)` \|", (ROOT / "docs/faq.md").read_text(), re.MULTILINE)
    assert len(messages) > 20
    assert [
        part for each in messages for part in each.split("…") if part.strip() not in source
    ] == []


@pytest.mark.slow
def test_the_kuberay_job_holds_a_config_that_checks(tmp_path):
    files, job = yaml.safe_load_all((ROOT / "examples/cluster/kuberay.yaml").read_text())
    (tmp_path / "run.yml").write_text(files["data"]["run.yml"])
    assert prepare_job(tmp_path / "run.yml", requeued=True).config.ray.address == "auto"
    assert job["spec"]["entrypoint"].endswith("run.yml --resume")
