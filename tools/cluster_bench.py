"""Benchmarks of a cluster of real processes on loopback. Each prints one line of JSON a result."""

import argparse
import json
import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
# The first two that this process may use; with one, they are the same.
CORES = (sorted(os.sched_getaffinity(0)) * 2)[:2]


def report(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def command(*words: object, core: int | None = None) -> list[str]:
    return [*(() if core is None else ("taskset", "--cpu-list", str(core))), *map(str, words)]


@dataclass
class Server:
    pid: int
    address: str
    http: str

    def metric(self, name: str) -> float:
        """Summed over its labels."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.http}/metrics", timeout=60) as answer:
            text = answer.read().decode()
        return sum(map(float, re.findall(rf"^replisome_{name}(?:{{.*}})? (\S+)$", text, re.MULTILINE)))

    def resident_mib(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1)

    def cpu_seconds(self) -> float:
        """Of all its threads, in the kernel too."""
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def serve(program: str, role: str, *options: object, core: int | None = None) -> Iterator[Server]:
    quiet_and_local = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--log-level", "warning"]
    words = command(program, "serve", "--role", role, *quiet_and_local, *options, core=core)
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            bound = dict(process.stdout.readline().strip().partition(" ")[::2] for _ in range(2))
            if "listen" not in bound:
                raise SystemExit(f"the {role} process did not start")
            yield Server(process.pid, bound["listen"], bound["http"])
        finally:
            process.send_signal(signal.SIGINT)


@dataclass
class Cluster:
    program: str
    coordinator: Server
    workers: list[Server]

    def ask(self, *words: object) -> dict[str, Any]:
        words = (self.program, *words, "--connect", self.coordinator.address, "--format", "json")
        answer: dict[str, Any] = json.loads(subprocess.run(command(*words), stdout=subprocess.PIPE, check=True).stdout)
        return answer

    def load(self, **options: object) -> dict[str, Any]:
        result = self.ask("bench", *(f"--{name.replace('_', '-')}={value}" for name, value in options.items()))
        if result["failed"]:
            raise SystemExit(f"requests failed: {result['failures']}")
        return result


@contextmanager
def cluster(program: str, roles: tuple[str, str], *worker_options: object) -> Iterator[Cluster]:
    """Two workers with one thread and a core each. The coordinator and the load run wherever there is time.

    With a prefill worker, every prompt is handed off.
    """
    with ExitStack() as stack:
        started = Cluster(program, stack.enter_context(serve(program, "coordinator")), [])
        options = ["--coordinator", started.coordinator.address, "--device", "cpu", "--threads", 1, *worker_options]
        for role, core in zip(roles, CORES, strict=True):
            hand_off = ["--local-prefill-max", 0] if role == "decode" and "prefill" in roles else []
            started.workers.append(stack.enter_context(serve(program, role, *options, *hand_off, core=core)))
        deadline = time.monotonic() + 120
        while len(started.ask("status")["workers"]) < len(roles):
            if time.monotonic() > deadline:
                raise SystemExit("the workers did not register")
            time.sleep(0.1)
        yield started


def streams(options: argparse.Namespace) -> None:
    """Each process's resident memory after each wave of streams, which all start at once and are all handed off."""
    engine = ["--max-batch", options.streams, "--cache-size", options.cache_size, "--cpu-isa", options.cpu_isa]
    lengths = {"prompt_tokens": options.prompt_tokens, "new_tokens": options.new_tokens}
    with cluster(options.program, ("prefill", "decode"), *engine) as split, ThreadPoolExecutor(1) as background:
        prefill, decode = split.workers
        for wave in range(1, options.waves + 1):
            load = background.submit(split.load, rate=100_000, requests=options.streams, seed=wave, **lengths)
            most_decoding = 0.0
            while wait([load], timeout=0.25).not_done:
                most_decoding = max(most_decoding, decode.metric("num_requests_running"))
            result = load.result()
            report(
                wave=wave,
                most_open=result["most_at_once"],
                most_decoding=int(most_decoding),
                handed_off=result["handed_off"],
                tokens_per_s=round(result["throughput"]["new_tokens_per_s"]),
                coordinator_mib=split.coordinator.resident_mib(),
                prefill_mib=prefill.resident_mib(),
                decode_mib=decode.resident_mib(),
            )


def relay_once(options: argparse.Namespace, batch: int, clients: int, key: list[str]) -> None:
    shape = ["--workers", options.streams // batch, "--batch", batch, "--clients", clients, "--steps", options.steps]
    with serve(options.program, "coordinator", *key, core=CORES[0]) as coordinator:
        program = Path(options.program).with_name("relay_load")
        words = command(program, "--connect", coordinator.address, *key, *shape, "--rate", options.rate, core=CORES[1])
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as load:
            lines = [(line, coordinator.cpu_seconds()) for line in load.stdout or ()]
        if load.returncode != 0:
            raise SystemExit("the load failed")
        counted = coordinator.metric("generation_tokens_total")
    (_, cpu_at_start), (_, cpu_at_end), (line, _) = lines
    result, cpu_seconds = json.loads(line), cpu_at_end - cpu_at_start
    if counted != result["tokens"]:
        raise SystemExit(f"the coordinator's metrics count {counted} tokens, and the clients {result['tokens']}")
    report(
        batch=batch,
        clients=clients,
        curve=bool(key),
        tokens=result["tokens"],
        tokens_per_s=round(result["tokens"] / result["seconds"]),
        tokens_per_cpu_s=round(result["tokens"] / cpu_seconds) if cpu_seconds else None,
        core_share=round(cpu_seconds / result["seconds"], 2),
        tokens_per_client_message=round(result["tokens"] / result["messages"], 1),
        delay_p50_ms=round(result["delay_p50_ms"], 2),
        delay_p99_ms=round(result["delay_p99_ms"], 2),
    )


def relay(options: argparse.Namespace) -> None:
    """Tokens a second through a coordinator on one core, from synthetic workers to clients on another."""
    if any(batch < 1 or options.streams % batch for batch in options.batches):
        raise SystemExit("each of --batches must divide --streams")
    with tempfile.TemporaryDirectory() as folder:
        key_file = f"{folder}/cluster.key"
        subprocess.run([options.program, "keygen", "--output-file", key_file], check=True)
        for clients in options.clients:
            for batch in options.batches:
                for key in ([], ["--key-file", key_file]):
                    relay_once(options, batch, clients, key)


def layouts(options: argparse.Namespace) -> None:
    """A prefill and a decode worker, then two colocated workers at each chunk size, all under the same arrivals."""
    names = ("requests", "prompt_tokens", "new_tokens", "seed", "first_token_limit", "inter_token_limit", "stall_limit")
    load = {name: getattr(options, name) for name in names}

    def measure(workers: Cluster, layout: str, chunk: int, rate: float) -> None:
        result = workers.load(rate=rate, **load)
        shown = ("seconds", "handed_off", "most_at_once", "first_token_ms", "inter_token_ms", "goodput")
        report(layout=layout, chunk=chunk, **{name: result[name] for name in shown})

    model = ["--model", options.model, "--cpu-isa", options.cpu_isa]
    with cluster(options.program, ("prefill", "decode"), *model, "--prefill-chunk", options.chunk) as split:
        brief = ["--batch", 1, "--decode-prompt-tokens", 1, "--decode-tokens", 2, "--rounds", 1]
        capacity = split.ask("bench", "--prefill-tokens", options.prompt_tokens, *brief)["prefill"][0]["tokens_per_s"]
        rate = options.load * capacity / options.prompt_tokens
        report(prefill_tokens_per_s=capacity, requests_per_s=rate)
        measure(split, "split", options.chunk, rate)
    for chunk in options.colocated_chunks:
        with cluster(options.program, ("decode", "decode"), *model, "--prefill-chunk", chunk) as colocated:
            measure(colocated, "colocated", chunk, rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default=str(ROOT / "build/bin/replisome"), help="relay_load must lie beside it")
    parser.add_argument("--cpu-isa", default="auto", help="of the workers")
    choices = parser.add_subparsers(required=True)
    add = {}
    for benchmark in (streams, relay, layouts):
        choice = choices.add_parser(benchmark.__name__, help=benchmark.__doc__, description=benchmark.__doc__)
        choice.set_defaults(benchmark=benchmark)
        add[benchmark] = choice.add_argument

    add[streams]("--streams", type=int, default=1000)
    add[streams]("--waves", type=int, default=6)
    add[streams]("--prompt-tokens", type=int, default=32)
    add[streams]("--new-tokens", type=int, default=200)
    add[streams]("--cache-size", default="512MiB")

    add[relay]("--streams", type=int, default=1024)
    add[relay]("--steps", type=int, default=500, help="tokens of each stream")
    add[relay]("--batches", type=int, nargs="+", default=[64, 256], help="tokens in a worker's message")
    add[relay]("--clients", type=int, nargs="+", default=[1, 16, 1024], help="connections that share the streams")
    add[relay]("--rate", type=float, default=0, help="tokens a second to offer; 0: as fast as they are read")

    add[layouts]("--model", default=f"random:{ROOT}/tools/shape-100m.yml")
    add[layouts]("--chunk", type=int, default=512, help="of the prefill worker")
    add[layouts]("--colocated-chunks", type=int, nargs="+", default=[512, 128, 32])
    add[layouts]("--load", type=float, default=0.5, help="as a share of the prefill worker's measured capacity")
    add[layouts]("--requests", type=int, default=16)
    add[layouts]("--prompt-tokens", type=int, default=2048)
    add[layouts]("--new-tokens", type=int, default=128)
    add[layouts]("--seed", type=int, default=4, help="the default is the first whose 16 arrivals come near the rate")
    add[layouts]("--first-token-limit", type=float, default=20, help="for goodput, in seconds, as are the next two")
    add[layouts]("--inter-token-limit", type=float, default=0.05)
    add[layouts]("--stall-limit", type=float, default=0.25)

    options = parser.parse_args()
    options.benchmark(options)


if __name__ == "__main__":
    main()
