"""`tpner serve` on loopback, beside the command line and the Python call. Linux only.

python experiments/benchmark_server.py MODEL TEXTS
"""

import argparse
import http.client
import json
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import cycle, islice
from pathlib import Path

from benchmark import measure_seconds, run_process

import tpner

CLIENT_COUNT = 16


def request_prediction(connection, text):
    connection.request("POST", "/predict", json.dumps({"texts": [text]}).encode())
    return json.loads(connection.getresponse().read())["results"][0]


def run_clients(port, texts):
    """Each client sends one text a request, and waits for the answer before the next."""
    pending, results = iter(list(enumerate(texts))), [None] * len(texts)

    def run_client(_):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for index, text in pending:
                results[index] = request_prediction(connection, text)

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        list(pool.map(run_client, range(CLIENT_COUNT)))
    return results


def wait_for_connection(port, server):
    while server.poll() is None:
        with suppress(ConnectionError):
            request_prediction(connection := http.client.HTTPConnection("127.0.0.1", port), "")
            return connection
        time.sleep(0.1)
    sys.exit("The server did not start.")


def read_resident_megabytes(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return round(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("texts", type=Path, help="One a line.")
    parser.add_argument("--port", type=int, default=8765)
    parser.add_argument("--requests", type=int, default=10_000)
    arguments = parser.parse_args()
    texts = arguments.texts.read_text(encoding="utf-8").splitlines()
    program, model = [sys.executable, "-m", "tpner"], ["--model", arguments.model]

    startup_seconds = run_process([*program, "predict", *model], texts[0].encode())[0]
    repeated_texts = list(islice(cycle(texts), arguments.requests // 5))
    wall_seconds, _, output = run_process(
        [*program, "predict", *model], "\n".join(repeated_texts).encode()
    )
    expected = [json.loads(line) for line in output.splitlines()]
    speed = len(repeated_texts) / (wall_seconds - startup_seconds)
    print(f"Command line, less its start-up: {speed:.0f} texts/s")

    with subprocess.Popen([*program, "serve", *model, "--port", str(arguments.port)]) as server:
        try:
            predict = tpner.load(arguments.model).predict
            connection = wait_for_connection(arguments.port, server)
            overhead = statistics.median(
                measure_seconds(request_prediction, connection, text)
                - measure_seconds(predict, [text])
                for text in texts[:200]
            )
            print(f"A lone request, over the Python call: {1000 * overhead:.1f} ms")
            speeds, memory = [], []
            for _ in range(5):
                started = time.perf_counter()
                assert run_clients(arguments.port, repeated_texts) == expected
                speeds.append(round(len(repeated_texts) / (time.perf_counter() - started)))
                memory.append(read_resident_megabytes(server))
            print(f"{CLIENT_COUNT} clients, same answers. By fifths: {speeds} texts/s, {memory} MB")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
