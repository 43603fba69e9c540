"""A cluster of real processes, whose members can be killed, stopped, drained and started again."""

import contextlib
import itertools
import json
import os
import re
import signal
import urllib.request

from replisome import Client
from tests.support.program import PATIENCE_SECONDS, Server, eventually

ONE_CPU_THREAD = ("--threads", 1, "--device", "cpu")
SMALL_ENGINE = (*ONE_CPU_THREAD, "--cache-size", "256MiB")
# Below the ports that the kernel gives out, so that nothing takes an address while its process is down.
PORT = 12741
_host_numbers = itertools.cycle(range(2, 255))


def new_host():
    """A loopback address that is this process's own, so that tests run side by side."""
    high, low = divmod(os.getpid(), 256)
    return f"127.{1 + high % 254}.{low}.{next(_host_numbers)}"


def new_address():
    return f"{new_host()}:{PORT}"


class Member(Server):
    def __init__(self, role, arguments, listen, launcher):
        super().__init__("--role", role, "--log-format", "json", *arguments, listen=listen, launcher=launcher)
        self.role, self.arguments, self.listen, self.launcher = role, arguments, listen, launcher

    @property
    def running(self):
        return self.process.returncode is None

    def metric(self, name):
        """Summed over its labels."""
        with urllib.request.urlopen(f"{self.url}/metrics", timeout=PATIENCE_SECONDS) as answer:
            values = re.findall(rf"^replisome_{name}(?:{{.*}})? (\S+)$", answer.read().decode(), re.MULTILINE)
        assert values, f"the {self.role} has no metric {name}"
        return sum(map(float, values))

    def events(self, *messages):
        """The fields of the log's lines that have one of these messages."""
        lines = map(json.loads, self.log().split("\n")[:-1])
        return [line.get("fields", {}) for line in lines if line["message"] in messages]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def begin_drain(self):
        self.process.send_signal(signal.SIGTERM)

    def wait_until_drained(self):
        assert self.process.wait(PATIENCE_SECONDS) == 0, self.log()
        assert self.events("drained"), self.log()

    def drain(self):
        self.begin_drain()
        self.wait_until_drained()

    def stop(self):
        self.resume()
        super().stop()


class Cluster:
    """Workers are told `addresses`, at which coordinators may come and go. Every member gets `arguments`."""

    def __init__(self, *arguments, addresses=1, key_file=None):
        self.addresses = [new_address() for _ in range(addresses)]
        self.key_file = key_file
        self.members = []  # those that have ended too
        self._arguments = (*arguments, *(("--key-file", key_file) if key_file else ()))
        self._stack = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        with self._stack:
            if failure is None:
                self.wait_until_idle()
            else:
                self._print_logs()

    def coordinator(self, *arguments, at=None):
        """By default at the first of `addresses` that is free."""
        taken = {member.listen for member in self.running("coordinator")}
        at = at or next(address for address in self.addresses if address not in taken)
        return self._start("coordinator", (*self._arguments, *arguments), at, ())

    def worker(self, role, *arguments, at=None, coordinators=None, launcher=()):
        uplinks = [f"--coordinator={address}" for address in coordinators or self.addresses]
        engine = ONE_CPU_THREAD if "--cache-size" in arguments else SMALL_ENGINE
        arguments = (*self._arguments, "--drain-timeout", PATIENCE_SECONDS, *uplinks, *engine, *arguments)
        return self._start(role, arguments, at or new_address(), launcher)

    def start(self, *roles):
        """Gives a new member for each of `roles`, once all know each other."""
        members = [self.coordinator() if role == "coordinator" else self.worker(role) for role in roles]
        self.wait_until_whole()
        return members

    def restart(self, member):
        return self._start(member.role, member.arguments, member.listen, member.launcher)

    def running(self, *roles):
        return [member for member in self.members if member.running and member.role in roles]

    def client(self, *coordinators, **options):
        """Of these coordinators, or else of all `addresses`. It is closed with the cluster."""
        addresses = [member.listen for member in coordinators] or self.addresses
        return self._stack.enter_context(self._connect(addresses, **options))

    def wait_until_whole(self):
        """Until every running coordinator lists just the running workers."""
        members = self.running("prefill", "decode")
        for member in members:
            member.wait_until_ready()
        wanted = sorted((member.listen, True) for member in members)
        self._wait_for_status(lambda workers: sorted((each.address, each.healthy) for each in workers) == wanted)

    def wait_until_idle(self):
        """Until no member holds a request, a page or a slot."""
        self._wait_for_status(
            lambda workers: not any(w.running or w.waiting or w.pages_in_use or w.slots_in_use for w in workers)
        )
        eventually(lambda: not any(each.metric("coordinator_requests") for each in self.running("coordinator")))

    def _wait_for_status(self, holds):
        for coordinator in self.running("coordinator"):
            with self._connect([coordinator.address]) as client:
                eventually(lambda: holds(client.status()))

    def _connect(self, addresses, **options):
        return Client(addresses, **{"key_file": self.key_file, "connect_timeout": PATIENCE_SECONDS} | options)

    def _start(self, *settings):
        member = Member(*settings)
        self._stack.callback(member.stop)
        self.members.append(member)
        return member

    def _print_logs(self):
        for member in self.running("coordinator", "prefill", "decode"):
            print(f"{member.role} at {member.listen}:", *member.log().splitlines()[-20:], sep="\n")
