"""Compares `algatross serve` with a bare FastAPI route that sends a request's bytes back.

    python scripts/benchmarks/serving.py [--run FOLDER] [--seconds N] [--repeats N]

This trains the quick example first, unless --run names a run of it. The servers take turns, and get
the same requests from the same clients: plain sockets in this process, each of which sends its next
request when it has its answer. The last answer of each client is checked against `load_team`.
"""

import argparse
import json
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from marks import print_table
from using import COMMAND, QUICK, draw_observations, format_spread, run_command

import algatross

ECHO = """
import socket, fastapi, uvicorn
app = fastapi.FastAPI()

@app.post("/act")
async def echo(request: fastapi.Request) -> fastapi.Response:
    return fastapi.Response(await request.body(), media_type="application/json")

listener = socket.create_server(("127.0.0.1", 0))
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error", access_log=False)).run([listener])
"""
_WORLDS = 256


def start(stack: ExitStack, *line: object) -> tuple[int, float]:
    """Start a server, and return its port and the seconds until it printed that."""
    began = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    server = stack.enter_context(subprocess.Popen(list(map(str, line)), **pipes))
    stack.callback(server.terminate)
    return int(server.stdout.readline().rpartition(":")[2]), time.perf_counter() - began


def load(port: int, route: str, bodies: list[Any], seconds: float) -> tuple[float, list[Any]]:
    """Have a client send each body again and again. Return the rate, and each one's last answer."""
    selector, last, count = selectors.DefaultSelector(), [b""] * len(bodies), 0
    with ExitStack() as stack:
        for number, body in enumerate(bodies):
            data = json.dumps(body)
            head = f"POST {route} HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
            request = f"{head}Content-Length: {len(data)}\r\n\r\n{data}".encode()
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            selector.register(client, selectors.EVENT_READ, (number, request, bytearray()))
            client.sendall(request)
        began = time.perf_counter()
        while time.perf_counter() < began + seconds or not all(last):
            for key, _ in selector.select():
                client, (number, request, received) = key.fileobj, key.data
                received += client.recv(2**20)
                answer = received.partition(b"\r\n\r\n")[2]
                if answer and answer.count(b"{") == answer.count(b"}") > 0:
                    assert received.startswith(b"HTTP/1.1 200"), received
                    last[number], count = (
                        answer[answer.index(b"{") : answer.rindex(b"}") + 1],
                        count + 1,
                    )
                    received.clear()
                    client.sendall(request)
        return count / (time.perf_counter() - began), [json.loads(each) for each in last]


def measure(run: Path, seconds: float, repeats: int) -> list[list[str]]:
    """Return the rows of the table."""
    rng, bodies, expected, rows = np.random.default_rng(0), [], [], []
    for number in range(32):
        preference = {"tag_score": number + 1, "closest_landmark_distance": 32 - number}
        team = algatross.load_team(run, "predators", preference=preference)
        expected.append(team.act(seen := draw_observations(team, rng)))
        bodies.append(
            {"preference": preference, "observations": {a: x.tolist() for a, x in seen.items()}}
        )
    serve = [*COMMAND, "serve", run, "--mainland=predators", "--port=0"]
    with ExitStack() as stack:
        echo, _ = start(stack, sys.executable, "-c", ECHO)
        for replicas in (1, 2):
            starts = []
            for _ in range(repeats):
                with ExitStack() as brief:
                    starts.append(start(brief, *serve, f"--replicas={replicas}")[1])
            rows.append([f"Seconds to start, {replicas} replica(s)", format_spread(starts), "", ""])
            with ExitStack() as serving:
                ours, _ = start(serving, *serve, f"--replicas={replicas}")
                for clients in (1, 32):
                    pairs = []
                    for _ in range(repeats):
                        rate, answers = load(ours, "/act", bodies[:clients], seconds)
                        for answer, actions in zip(answers, expected, strict=False):
                            assert all(
                                np.allclose(answer["actions"][a], x, atol=1e-4)
                                for a, x in actions.items()
                            )
                        pairs.append((rate, load(echo, "/act", bodies[:clients], seconds)[0]))
                    rates = [format_spread(list(each), 0) for each in zip(*pairs, strict=True)]
                    share = format_spread([a / b for a, b in pairs], 2)
                    rows.append(
                        [
                            f"Answers a second, {replicas} replica(s), {clients} client(s)",
                            *rates,
                            share,
                        ]
                    )
                many = {"worlds": [{"observations": bodies[0]["observations"]}] * _WORLDS}
                rates = [
                    _WORLDS * load(ours, "/act/batch", [many], seconds)[0] for _ in range(repeats)
                ]
                rows.append(
                    [
                        f"Worlds a second, {replicas} replica(s), {_WORLDS} a request",
                        format_spread(rates, 0),
                        "",
                        "",
                    ]
                )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run = given.run or run_command("train", QUICK, f"--set=log_dir={folder}")
        print_table(
            ["What", "Ours", "The echo", "Ours as a share"],
            measure(run, given.seconds, given.repeats),
        )


if __name__ == "__main__":
    main()
