import ipaddress
import json
import signal
import socket
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import algatross
from algatross.config.goals import Selector
from algatross.core.errors import InputError
from algatross.inference.messages import ActRequest
from algatross.inference.service import InferenceService
from algatross.runs.folder import RunFolder
from algatross.runs.fronts import read_front, select_fronts
from tests.support.archipelago import orchard
from tests.support.commands import launch, refused
from tests.support.processes import addresses_of, running

SEEN = {"picker_0": [1, 0.2, 0], "picker_1": [-1, 0.2, 1], "porter_0": [1, 0.5]}
GOOD = {"mainland": "everyone", "observations": SEEN}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    config = orchard(log_dir=str(tmp_path_factory.mktemp("runs")), epochs=1)
    both = "mainlands.everyone.objectives={apples: max, pears: max}"
    return algatross.train(config, [both, "islands.porter.policy.actor=gru"])


def test_a_batch_gives_each_request_what_its_own_team_would(run):
    service = InferenceService(
        select_fronts(RunFolder(run).checkpoint(), Selector()), 1, Selector()
    )
    rng, weights = np.random.default_rng(0), [{"apples": 1}, {"pears": 1}] * 3
    teams = [algatross.load_team(run, "everyone", preference=each) for each in weights]
    assert teams[0].id != teams[1].id
    states = [None] * len(teams)
    for step in range(4):
        present = [list(SEEN)[: 2 + (step + n) % 2] for n in range(len(teams))]
        seen = [{a: rng.normal(size=len(SEEN[a])).tolist() for a in agents} for agents in present]
        infos = [{"picker_0": {"action_mask": [n % 2, 0, 1]}} if n % 3 else None for n in range(6)]
        requests = [
            ActRequest(mainland="everyone", observations=o, infos=i, preference=w, state=s)
            for o, i, w, s in zip(seen, infos, weights, states, strict=True)
        ]
        answers = service.answer([world for each in requests for world in service.validate(each)])
        for team, observations, info, answer in zip(teams, seen, infos, answers, strict=True):
            expected = team.act(observations, info)
            assert (answer.team, answer.actions.keys()) == (team.id, expected.keys())
            for agent, action in expected.items():
                assert answer.actions[agent] == pytest.approx(action, abs=1e-5)
        states = [answer.state for answer in answers]
    with pytest.raises(InputError, match="'porter_0' has 1 numbers, not 8"):
        service.validate(ActRequest(**GOOD, state={"porter_0": [0]}))


def test_no_request_gets_a_team_that_the_flags_have_left_out(run):
    ends = [algatross.load_team(run, "everyone", preference={x: 1}) for x in ("apples", "pears")]
    flags = Selector(where={"apples": {"min": ends[0].objectives["apples"]}})
    service = InferenceService(
        {"everyone": read_front(RunFolder(run).checkpoint(), "everyone")}, 1, flags
    )
    served = [each.team for each in service.describe()["everyone"].teams]
    assert (ends[0].id in served, ends[1].id in served) == (True, False)
    (chosen,) = service.validate(ActRequest(**GOOD, where={}, preference={"pears": 1}))
    assert chosen.team in served
    with pytest.raises(InputError, match="has no team"):
        service.validate(ActRequest(**GOOD, team=ends[1].id))


def test_what_cannot_be_served_is_refused_before_ray_starts(run, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Change --port" in refused(capsys, "serve", run, "--port", taken.getsockname()[1])
    assert "Did you mean 'harvest'" in refused(capsys, "serve", run, "--mainland", "harvets")
    assert "replicas need Ray" in refused(capsys, "serve", run, "--address=inline", "--replicas=2")


def test_a_mask_that_allows_no_action_is_refused(run):
    team = algatross.load_team(run, "everyone")
    assert team.act(SEEN, {"picker_0": {"action_mask": [0, 1, 0]}})["picker_0"] == 1
    with pytest.raises(InputError, match="action_mask of 'picker_0' allows no action"):
        team.act(SEEN, {"picker_0": {"action_mask": [0, 0, 0]}})


@pytest.mark.system
class TestOverHttp:
    BAD = [
        (b"{", 400, "Invalid JSON"),
        (b"[" * 5000, 400, "Invalid JSON"),
        (b" " * 30_000, 413, "over 20,000 bytes"),
        ([1], 422, "an object"),
        ({"mainland": "everyone"}, 422, "observations: "),
        (GOOD | {"prefrence": {}}, 422, "Did you mean 'preference'"),
        ({"observations": SEEN}, 422, "Several mainlands"),
        (GOOD | {"team": 10**6}, 422, "has no team"),
        (GOOD | {"preference": {"aples": 1}}, 422, "Did you mean 'apples'"),
        (GOOD | {"observations": {"picker_0": [1]}}, 422, "'picker_0' does not fit"),
        (GOOD | {"observations": {"picker_0": [1, "a", None]}}, 422, "'picker_0' does not fit"),
        (GOOD | {"observations": {"picker_0": {"a": 1}}}, 422, "'picker_0' does not fit"),
        (GOOD | {"observations": {"picker_0": [1, 10**400, 0]}}, 422, "does not fit"),
        (GOOD | {"observations": {"picker_0": [1, 1e300, 0]}}, 422, "not finite"),
        (GOOD | {"observations": {"nobody": [1]}}, 422, "No observation is for"),
        (GOOD | {"infos": {"picker_0": {"action_mask": [0, 1]}}}, 422, "has 2 entries"),
        (GOOD | {"infos": {"picker_0": {"action_mask": [0, 0, 0]}}}, 422, "allows no action"),
        (GOOD | {"state": {"porter_0": [1e300] * 8}}, 422, "overflows"),
    ]

    @pytest.fixture(scope="class", params=[1, 2])
    @staticmethod
    def server(run, request):
        line = ["serve", run, "--port=0", f"--replicas={request.param}", "--max-bytes=20000"]
        with launch("-m", "algatross", *line) as server:
            server.url, server.replicas = server.stdout.readline().strip(), request.param
            try:
                assert server.url.startswith("http://127.0.0.1:"), server.stderr.read()
                yield server
            finally:
                server.terminate()

    @staticmethod
    def ask(server, route, body=None):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(server.url + route, data, timeout=60) as answer:
                return answer.status, json.load(answer)
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)

    def test_it_describes_itself(self, server, run):
        assert self.ask(server, "/health") == (200, {"status": "ok"})
        api = self.ask(server, "/openapi.json")[1]
        assert api["paths"].keys() == {"/health", "/teams", "/act", "/act/batch"}
        body = api["paths"]["/act"]["post"]["requestBody"]["content"]["application/json"]
        assert body["schema"]["required"] == ["observations"]
        for each in self.ask(server, "/teams")[1]["harvest"]["teams"]:
            assert (
                each["objectives"]
                == algatross.load_team(run, "harvest", team=each["team"]).objectives
            )

    def test_state_carries_an_episode(self, server, run):
        team, state = algatross.load_team(run, "everyone", preference={"pears": 1}), None
        for _ in range(3):
            answer = self.ask(server, "/act", GOOD | {"preference": {"pears": 1}, "state": state})[
                1
            ]
            expected, state = team.act(SEEN), answer["state"]
            assert (answer["team"], answer["actions"]["picker_0"]) == (
                team.id,
                expected["picker_0"],
            )
            assert answer["actions"]["porter_0"] == pytest.approx(expected["porter_0"], abs=1e-6)

    def test_each_of_many_worlds_gets_what_it_would_alone(self, server):
        rng = np.random.default_rng(0)
        worlds = [
            {"observations": {a: rng.normal(size=len(x)).tolist() for a, x in SEEN.items()}}
            | {"state": {"porter_0": rng.normal(size=8).tolist()}}
            for _ in range(12)
        ]
        choice = {"mainland": "everyone", "preference": {"pears": 1}}
        status, together = self.ask(server, "/act/batch", choice | {"worlds": worlds})
        assert (status, len(together["worlds"])) == (200, 12)
        for world, answer in zip(worlds, together["worlds"], strict=True):
            alone = self.ask(server, "/act", choice | world)[1]
            assert (answer.keys(), alone["team"]) == ({"actions", "state"}, together["team"])
            for key, agent in [
                ("actions", "picker_0"),
                ("actions", "porter_0"),
                ("state", "porter_0"),
            ]:
                assert answer[key][agent] == pytest.approx(alone[key][agent], abs=1e-5)

        same = choice | {"worlds": worlds[:1] * 2, "deterministic": False, "seed": 1}
        sampled = self.ask(server, "/act/batch", same)
        assert sampled == self.ask(server, "/act/batch", same)
        assert sampled[1]["worlds"][0]["actions"] != sampled[1]["worlds"][1]["actions"]
        for bad, cause in [
            ([worlds[0], {"observations": {"picker_0": [1]}}], "worlds.1: The observation of"),
            ([worlds[0] | {"info": {}}], "worlds.0.info: unknown key 'info'. Did you mean 'infos'"),
            ([], "worlds: "),
        ]:
            status, refusal = self.ask(server, "/act/batch", choice | {"worlds": bad})
            assert (status, refusal["detail"][: len(cause)]) == (422, cause)

    def test_a_bad_request_gets_its_cause_and_spoils_no_other(self, server):
        expected = self.ask(server, "/act", GOOD)[1]
        bodies = [body for bad, _, _ in self.BAD for body in (bad, GOOD)] * 4
        with ThreadPoolExecutor(32) as clients:
            answers = list(clients.map(lambda body: self.ask(server, "/act", body), bodies))
        for (status, answer), (_, code, cause) in zip(answers[::2], self.BAD * 4, strict=True):
            assert (status, cause in answer["detail"]) == (code, True), answer
        for status, answer in answers[1::2]:
            assert status == 200
            assert answer["state"]["porter_0"] == pytest.approx(
                expected["state"]["porter_0"], abs=1e-5
            )

    def test_it_stays_on_loopback_and_leaves_no_process(self, server):
        family = psutil.Process(server.pid).children(recursive=True)
        hosts = addresses_of([psutil.Process(server.pid), *family])
        replicas = sum("ServeReplica" in " ".join(each.cmdline()) for each in family)
        assert (replicas == 2) if server.replicas == 2 else not family
        assert hosts == {ipaddress.ip_address("127.0.0.1")}
        server.send_signal(signal.SIGTERM)
        assert "Traceback" not in server.communicate()[1]
        assert (server.returncode, running(family)) == (130, [])
