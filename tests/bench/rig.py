"""Starts daemons and apps for the benchmarks, looks at them through /proc, and stops them."""

import contextlib
import json
import os
import random
import resource
import select
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

PATIENCE_S = 120


class Failure(Exception):
    """A measurement could not be made."""


def wait_until(what, condition, patience_s=PATIENCE_S, pause_s=0.02):
    deadline = time.monotonic() + patience_s
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"{what} took over {patience_s} s")
        time.sleep(pause_s)


def raise_open_file_limit():
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def proc_field(path, name):
    return next(int(line.split()[1]) for line in Path(path).read_text().splitlines()
                if line.startswith(name + ":"))


class Process(contextlib.AbstractContextManager):
    """A child in a process group of its own, which ends with the `with` block."""

    def __init__(self, command, environment=None, open_files=None):
        self.name = Path(command[0]).name
        self.errors = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115 (see __exit__)
        if open_files:
            command = ["prlimit", f"--nofile={open_files}", *command]
        try:
            self.child = subprocess.Popen(
                [str(word) for word in command], env={**os.environ, **(environment or {})},
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors, text=True,
                process_group=0)
        except OSError as error:
            raise Failure(f"cannot run {self.name}: {error.strerror}") from error
        self.pid = self.child.pid

    def __exit__(self, *_):
        if self.child.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.child.wait()
        for file in self.child.stdin, self.child.stdout, self.errors:
            with contextlib.suppress(BrokenPipeError):
                file.close()

    def failure(self, what):
        self.errors.seek(0)
        last = self.errors.read().splitlines()[-1:]
        return Failure(" ".join([f"{self.name} {what}:"] + last).rstrip(":"))

    def output(self, patience_s=PATIENCE_S):
        try:
            text = self.child.communicate(timeout=patience_s)[0]
        except subprocess.TimeoutExpired:
            raise self.failure(f"took over {patience_s:g} s") from None
        if self.child.returncode:
            raise self.failure(f"ended with status {self.child.returncode}")
        return text

    def line(self):
        poller = select.poll()
        poller.register(self.child.stdout, select.POLLIN)
        if not poller.poll(1000 * PATIENCE_S):
            raise self.failure("gave no answer")
        text = self.child.stdout.readline()
        if not text:
            raise self.failure("ended")
        return text

    def ask(self, command):
        with contextlib.suppress(BrokenPipeError):
            print(command, file=self.child.stdin, flush=True)
        return float(self.line())

    def heap_bytes(self):
        return 1024 * proc_field(f"/proc/{self.pid}/smaps_rollup", "Anonymous")


def run(command, environment=None):
    with Process(command, environment) as process:
        return process.output()


class Daemon(Process):
    def __init__(self, cluster, node, settings, arguments, environment, wrap=(), program="ringpostd"):
        self.cluster, self.node = cluster, node
        self.socket = cluster.directory / f"{node}.socket"
        self.configuration = path = cluster.directory / f"{node}.yaml"
        path.write_text(json.dumps({"node": node, "socket": str(self.socket), **settings}))
        super().__init__([*wrap, cluster.build / program, "-c", path, *arguments], environment)

    def answers(self):
        if self.child.poll() is not None:
            raise self.failure("ended")
        with contextlib.suppress(Failure):
            return self.socket.exists() and self.query("status")
        return False

    def query(self, listing):
        return json.loads(run([self.cluster.build / "ringpostctl", "-s", self.socket, listing,
                               "--json"]))

    def crowd(self, *arguments, uid=None, open_files=None, busy_poll=False, library=None):
        """Starts crowd.c here, and waits until it has all its channels."""
        command = [self.cluster.build / "tests/bench/crowd", os.getuid() if uid is None else uid]
        environment = {"RINGPOST_SOCKET": str(self.socket), "RINGPOST_BUSY_POLL": str(int(busy_poll))}
        if library:
            environment["LD_PRELOAD"] = str(library)
        process = self.cluster.enter_context(Process(command + list(arguments), environment, open_files))
        process.line()
        return process

    def descriptors(self):
        return list(Path(f"/proc/{self.pid}/fd").iterdir())

    def memory_bytes(self):
        """What the kernel says that it holds: its heap, and the pages of all its memfds."""
        files = {}
        for link in self.descriptors():
            with contextlib.suppress(FileNotFoundError):
                if os.readlink(link).startswith("/memfd:"):
                    files[link.stat().st_ino] = link.stat().st_blocks * 512
        return self.heap_bytes() + sum(files.values())


def free_ports(count):
    """From below the range in which the kernel picks ports for outgoing connections."""
    ports = []
    for port in random.sample(range(20000, 30000), 10000):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports.append(port)
        if len(ports) == count:
            return ports
    raise Failure(f"there are not {count} free ports")


class Cluster(contextlib.ExitStack):
    """Daemons on this machine. `a` is the first and `b` the last: the same one on route shm."""

    def __init__(self, build, route="tcp", nodes=None, settings=None, arguments=(),
                 environment=None, wrap=lambda node: [], program="ringpostd"):
        super().__init__()
        self.build, self.route = build, route
        nodes = nodes or (["a"] if route == "shm" else ["a", "b"])
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self.directory = Path(self.enter_context(
                tempfile.TemporaryDirectory(prefix="ringpost-bench.", dir="/tmp")))
            self.directory.chmod(0o755)  # for tenants with other uids
            key = self.directory / "key"
            run([build / "ringpostctl", "keygen", key])
            host = os.environ["LAB_ADDR"] if route == "rdma" else "127.0.0.1"
            peers = {node: f"{host}:{port}" for node, port in zip(nodes, free_ports(len(nodes)))}
            common = {"transport": "rdma" if route == "rdma" else "tcp", "key_file": str(key),
                      **(settings or {})}
            common["peers"] = {**peers, **common.get("peers", {})}
            self.daemons = [self.enter_context(
                Daemon(self, node, {"listen": peers[node], **common}, arguments, environment,
                       wrap(node), program))
                for node in nodes]
            for daemon in self.daemons:
                wait_until(f"starting daemon {daemon.node}", daemon.answers)
            undo.pop_all()
        self.a, self.b = self.daemons[0], self.daemons[-1]

    def link(self):
        """The link from a to b, which must be up on the route that was asked for."""
        link = next(peer for peer in self.a.query("peers") if peer["node"] == self.b.node)
        if (link["state"], link["transport"]) != ("up", self.route):
            raise Failure(f"the link is {link['state']} on {link['transport']}: {link['error']}")
        return link
