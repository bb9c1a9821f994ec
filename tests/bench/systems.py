"""One timed run of one system. Each returns a dict of figures: rate, or p50 and p99."""

import json
import os
import re
import shutil
import tempfile

from rig import Failure, Process, free_ports, run, wait_until

# By default libfabric asks for a larger completion queue than Soft-RoCE has.
RIVAL_SETTINGS = {"shm": {"UCX_TLS": "sm"},
                  "tcp": {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"},
                  "rdma": {"FI_UNIVERSE_SIZE": "2"}}


def program(build, system):
    return build / f"tests/bench/bench-{system.lower().removeprefix('bare ')}"


def available(build, system):
    return shutil.which("ib_write_bw" if system == "perftest" else program(build, system))


def harness(cluster, system, pattern, size, seconds, wrap=lambda side: []):
    """Runs harness.c twice, on the cluster's route. `wrap` gives a prefix for each command."""
    def start(side, action, daemon):
        command = [program(cluster.build, system), action, cluster.route, size, seconds, directory,
                   cluster.b.node]
        return Process(wrap(side) + command,
                       {"RINGPOST_SOCKET": str(daemon.socket), **RIVAL_SETTINGS[cluster.route]})

    patience_s = 30 + 3 * seconds
    with tempfile.TemporaryDirectory(dir=cluster.directory) as directory, \
            start("server", "serve", cluster.b) as server, \
            start("driver", pattern, cluster.a) as driver:
        try:
            figures = json.loads(driver.output(patience_s).splitlines()[-1])
        except Failure as failure:
            if server.child.poll():
                raise Failure(f"{failure}; {server.failure('(the server) ended')}") from None
            raise
        server.output(patience_s)
    return figures


def perftest_command(pattern, size, count, port):
    """ib_write_bw for a stream; for a round trip, ib_send_lat. A client adds the server's address."""
    return ["ib_write_bw" if pattern == "stream" else "ib_send_lat", "-R", "-F", "-d", "lab0",
            "-s", size, "-n", count, "-p", port]


def perftest_listens(port):
    return f":{port} " in run(["rdma", "resource", "show", "cm_id"])


def perftest_figures(pattern, size, count, text):
    found = re.search(rf"^\s*{size}\s+{count}\s+(.*)", text, re.MULTILINE)
    if not found:
        raise Failure("perftest printed no result")
    columns = [float(word) for word in found.group(1).split()]
    if pattern == "stream":
        return {"rate": columns[1] * 2**20 / size if size >= 4096 else columns[2] * 1e6}
    return {"p50": 2 * columns[2]}


def perftest(pattern, size, seconds, count=None):
    # It counts iterations; these take about `seconds` on an emulated device.
    count = count or max(16, int(seconds * (10000 if size < 4096 else 40)))
    port = free_ports(1)[0]
    command = perftest_command(pattern, size, count, port)
    with Process(command) as server:
        wait_until("starting perftest", lambda: perftest_listens(port), 30)
        text = run(command + [os.environ["LAB_ADDR"]])
        server.output()
    return perftest_figures(pattern, size, count, text)


def perftest_in_pieces(size, piece):
    """Writes `size` bytes twice. In a guest, ib_write_bw with 64 MiB messages takes minutes."""
    pieces = size // piece
    return {"rate": perftest("stream", piece, 0, 2 * pieces)["rate"] / pieces}
