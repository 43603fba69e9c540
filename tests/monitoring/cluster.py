"""Real processes to watch, and what their /metrics say."""

import json
import random
import re
import urllib.error
import urllib.request

from replisome import Client
from tests.support.program import PATIENCE_SECONDS, eventually

# A busy machine must not add faults of its own to the counts.
PATIENT = ("--peer-timeout", PATIENCE_SECONDS, "--stall-timeout", PATIENCE_SECONDS)
ENGINE = ("--threads", 1, "--cache-size", "64MiB")
# Beyond the default --local-prefill-max, and within it.
LONG, SHORT = 200, 20
PAUSED_TOKENS = 40


def dna(length, seed):
    return "".join(random.Random(seed).choices("ACGT", k=length))


def connect(*coordinators):
    return Client([server.address for server in coordinators], connect_timeout=PATIENCE_SECONDS)


def paused_streams(client, count):
    """Generations that have begun, and stay on their workers until they are read."""
    streams = [
        client.stream(dna(LONG, f"paused {index}"), max_new_tokens=PAUSED_TOKENS, ignore_eos=True, window=4)
        for index in range(count)
    ]
    for stream in streams:
        next(stream)
    return streams


def post(server, route, body):
    """Gives the status."""
    request = urllib.request.Request(
        server.url + route, json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    try:
        with urllib.request.urlopen(request, timeout=PATIENCE_SECONDS) as reply:
            reply.read()
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code


def kill(server):
    server.process.kill()
    server.process.wait()


def metrics_text(server):
    with urllib.request.urlopen(f"{server.url}/metrics", timeout=PATIENCE_SECONDS) as reply:
        return reply.read().decode()


class Scrape:
    """The samples of some processes, named without `replisome_`."""

    def __init__(self, *servers):
        text = "".join(map(metrics_text, servers))
        self.samples = [
            (name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^replisome_(\w+)(\{.*\}|) (\S+)$", text, re.MULTILINE)
        ]

    def values(self, name, **labels):
        return [value for found, own, value in self.samples if found == name and labels.items() <= own.items()]

    def sum(self, name, **labels):
        values = self.values(name, **labels)
        assert values, f"there is no series {name} with {labels}"
        return sum(values)


class Cluster:
    """Two coordinators, a prefill worker and two decode workers, which all know each other."""

    def __init__(self, serve, *decoder_arguments):
        self._serve = serve
        self.coordinators = [serve("--role", "coordinator", *PATIENT, ready=False) for _ in range(2)]
        self.prefill = self._worker("prefill")
        self.decoders = [self._worker("decode", *decoder_arguments) for _ in range(2)]
        for coordinator in self.coordinators:
            eventually(lambda server=coordinator: sum(Scrape(server).values("coordinator_workers", state="ready")) == 3)
        for _, server in self.running():
            server.wait_until_ready()

    def running(self):
        """Pairs of a role and a Server."""
        roles = {"coordinator": self.coordinators, "prefill": [self.prefill], "decode": self.decoders}
        return [(role, server) for role in roles for server in roles[role] if server.process.returncode is None]

    def scrape(self):
        return Scrape(*(server for _, server in self.running()))

    def _worker(self, role, *arguments):
        joins = [word for server in self.coordinators for word in ("--coordinator", server.address)]
        return self._serve("--role", role, *joins, *ENGINE, *PATIENT, *arguments, ready=False)
