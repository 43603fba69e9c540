"""The real program, for Python tests: run to its end, or as a server on free loopback ports."""

import http.client
import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"
PROGRAM = Path(os.environ.get("REPLISOME_PROGRAM", ROOT / "build/bin/replisome"))
PATIENCE_SECONDS = 120


def run(*arguments, status=0, **options):
    """Runs `replisome ARGUMENTS`, and checks its exit status. `options` go to subprocess.run."""
    command = [PROGRAM, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False, **options)
    assert done.returncode == status, done.stderr
    return done


def eventually(condition):
    """Waits until `condition()` is true, and gives its value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def children(process):
    """Those that have not ended."""
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        if parent_of(int(stat.parent.name)) == process:
            found.add(int(stat.parent.name))
    return found


def parent_of(process):
    """None once it has ended."""
    try:
        state, parent = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return None
    return None if state == "Z" else int(parent)


def expected(fixture):
    """The reference implementation's results for one of the checkpoints in FIXTURES."""
    return json.loads((FIXTURES / fixture / "expected.json").read_text())


class Server:
    """`replisome serve ARGUMENTS`. `address` is for --connect and the SDKs; `http` and `url` are for HTTP.

    `launcher` is a command that becomes the program, such as `env NAME=VALUE`.
    """

    def __init__(self, *arguments, listen="127.0.0.1:0", launcher=()):
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = Path(self._folder.name, "out"), Path(self._folder.name, "err")
        command = [*launcher, PROGRAM, "serve", "--listen", listen, "--http", "127.0.0.1:0", *map(str, arguments)]
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err)

    @property
    def address(self):
        return eventually(lambda: self._printed("listen"))

    @property
    def http(self):
        return eventually(lambda: self._printed("http"))

    @property
    def url(self):
        return f"http://{self.http}"

    def log(self):
        return self._err.read_text()

    def health(self, route):
        """The HTTP status of the route "live" or "ready"."""
        connection = http.client.HTTPConnection(self.http, timeout=PATIENCE_SECONDS)
        try:
            connection.request("GET", f"/v1/health/{route}")
            return connection.getresponse().status
        finally:
            connection.close()

    def wait_until_ready(self):
        eventually(lambda: self.health("ready") == 200)

    def total(self, field, role=None):
        """A field of `replisome status`, summed over the workers. Those of one process each report its whole load."""
        status = json.loads(run("status", "--connect", self.address, "--format", "json").stdout)
        return sum(worker[field] for worker in status["workers"] if role in (None, worker["role"]))

    def stop(self):
        """Unless the test has waited for its end, the server must be running, and must stop cleanly."""
        try:
            if self.process.returncode is None:
                self.process.send_signal(signal.SIGINT)
                assert self.process.wait(PATIENCE_SECONDS) == 0, self.log()
        finally:
            self.process.kill()
            self._folder.cleanup()

    def _printed(self, kind):
        assert self.process.poll() is None, self.log()
        whole_lines = self._out.read_text().split("\n")[:-1]
        return dict(line.split(" ", 1) for line in whole_lines).get(kind)
