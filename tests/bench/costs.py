"""What a message costs on a busy channel, and what a daemon costs when idle."""

import contextlib
import re
import shutil
import signal
import struct
import tempfile
import time
from pathlib import Path

from report import Line
from rig import Cluster, Failure, Process, proc_field, run, wait_until
from systems import harness

# Start-up is counted too, so "none per message" is taken as under one in a hundred.
NONE = ("<=", 0.01)
IDLE_S = 3
ALL_CALLS = "raw_syscalls:sys_enter"
PERF = ["perf", "stat", "-x,", "-e", ALL_CALLS]


def busy_channel(cluster, options, **keywords):
    return harness(cluster, "Ringpost", "stream", 64, max(1, options.seconds), **keywords)["messages"]


def allocations(row, options, route):
    preload = str(options.build / "tests/bench/.libs/tally.so")
    with Cluster(options.build, route) as plain:
        files = {who: plain.directory / who for who in ("apps", "daemons")}
        for file in files.values():
            file.write_bytes(bytes(16))
        with Cluster(options.build, route, environment={
                "LD_PRELOAD": preload, "BENCH_TALLY": str(files["daemons"])}) as cluster:
            messages = busy_channel(cluster, options, wrap=lambda _: [
                "env", f"LD_PRELOAD={preload}", f"BENCH_TALLY={files['apps']}"])
        for who, file in files.items():
            counts = struct.unpack("QQ", file.read_bytes())
            if not any(counts):
                raise Failure(f"{preload} counted nothing in the {who}")
            for what, count in zip(("allocations", "locks"), counts):
                yield Line(row, f"{what} a message, {who}", count / messages, target=NONE)


def perf_counts(file):
    counts = [line.split(",")[0] for line in file.read_text().splitlines() if ALL_CALLS in line]
    return [int(count) if count.isdigit() else 0 for count in counts]  # no number: it never ran


def can_count(row):
    """Yields a line that says why not, if it cannot."""
    try:
        run(PERF + ["true"])
    except Failure:
        yield Line(row, "", trouble="not run: it needs perf (linux-perf), and root")
        return False
    return True


@contextlib.contextmanager
def counting(daemons, command):
    with Process(command + ["-p", ",".join(str(daemon.pid) for daemon in daemons)]) as perf:
        wait_until("starting perf", lambda: has_counter(perf), 30)
        yield
        perf.child.send_signal(signal.SIGINT)
        perf.child.wait()


def system_calls(row, options, route):
    """By the kernel's counter: a tracer would slow the calls down, and so enlarge the batches."""
    if not (yield from can_count(row)):
        return
    with Cluster(options.build, route) as cluster:
        def counted(name):
            return PERF + ["-o", cluster.directory / name]

        with counting(cluster.daemons, counted("daemons")):
            messages = busy_channel(cluster, options, wrap=counted)
        for name, who in ("driver", "sender"), ("server", "receiver"), ("daemons", "daemons"):
            yield Line(row, f"system calls a message, {who}",
                       perf_counts(cluster.directory / name)[0] / messages, target=NONE)


def busy_poll_calls(row, options, route):
    """An emulated device's doorbell is a write(), and the loop looks at its sockets on a timer."""
    write, looks = 1, (232, 286, 441)  # epoll_wait, timerfd_settime and epoll_pwait2 on x86-64
    if not (yield from can_count(row)):
        return
    with Cluster(options.build, route, settings={"busy_poll": True}) as cluster:
        file = cluster.directory / "counts"
        cluster.b.crowd("serve", "echo")
        pinger = cluster.a.crowd("open", "b/echo", 1, busy_poll=True)
        pinger.ask("ping 0.5")
        before = cluster.link()["path_counters"]["doorbells"]
        with counting([cluster.a], PERF + [
                "--filter", " && ".join(f"id != {call}" for call in (write, *looks)),
                "-e", ALL_CALLS, "--filter", f"id == {write}", "-o", file]):
            pinger.ask(f"ping {max(5, options.seconds)}")
        doorbells = cluster.link()["path_counters"]["doorbells"] - before
        others, writes = perf_counts(file)
    yield Line(row, "busy_poll: write() calls a doorbell", writes / doorbells)
    yield Line(row, "busy_poll: other system calls a doorbell", others / doorbells, target=NONE)


def instructions(row, options, route):
    """One process at a time runs under callgrind. It is then the slowest, so it seldom waits."""
    def counted(*functions):
        return ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={file}",
                *(f"--toggle-collect={name}" for name in functions)]

    def wrap_only(chosen, function):
        return lambda name: counted(function) if name == chosen else []

    def total():
        return int(re.search(r"^totals: (\d+)", file.read_text(), re.MULTILINE).group(1))

    if not shutil.which("valgrind"):
        yield Line(row, "", trouble="not run: it needs valgrind")
        return
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "counts")
        for who, function in ("driver", "rp_send"), ("server", "rp_recv"):
            with Cluster(options.build, route) as cluster:
                messages = busy_channel(cluster, options, wrap=wrap_only(who, function))
            yield Line(row, f"instructions a streamed message, {function}", total() / messages)
        for what, function in ("sent", "links_take_turns"), ("received", "on_received"):
            with Cluster(options.build, route, wrap=wrap_only("a", function)) as cluster:
                messages = harness(cluster, "Ringpost", "ping", 64, max(1, options.seconds))["messages"]
                cluster.a.child.terminate()
                cluster.a.output()
            yield Line(row, f"instructions a batch {what}, daemon", total() / messages)


def has_counter(perf):
    with contextlib.suppress(FileNotFoundError):
        return any("perf_event" in str(link.readlink())
                   for link in Path(f"/proc/{perf.pid}/fd").iterdir())
    return False


def path_work(row, options, route):
    """The daemons' own counters: what predicts speed on a real NIC."""
    def totals():
        return cluster.link()["path_counters"], cluster.b.query("peers")[0]["path_counters"]

    with Cluster(options.build, route) as cluster:
        cluster.b.crowd("serve", "hold")
        cluster.a.crowd("open", "b/hold", 1)
        for pattern, label, bounds in ("ping", "lone", (2, 1, 1)), ("stream", "streamed", [0.01] * 3):
            before = totals()
            messages = harness(cluster, "Ringpost", pattern, 64, max(5, options.seconds))["messages"]
            after = totals()
            # Each side of a round trip sends one message and receives one.
            for name, bound in zip(("work_requests", "doorbells", "completions"), bounds):
                most = max(late[name] - early[name] for early, late in zip(before, after))
                yield Line(row, f"{name.replace('_', ' ')} a {label} message, busier side",
                           round(most / messages, 2 if pattern == "ping" else 6), target=("<=", bound))


def activity(daemon):
    """Context switches, and nanoseconds on a processor, over all its threads."""
    tasks = list(Path(f"/proc/{daemon.pid}/task").iterdir())
    return (sum(proc_field(task / "status", "voluntary_ctxt_switches") for task in tasks),
            sum(int((task / "schedstat").read_text().split()[0]) for task in tasks))


def idle(row, options, route):
    with Cluster(options.build, route) as cluster:
        cluster.b.crowd("serve", "idle")
        cluster.a.crowd("open", f"{cluster.b.node}/idle", 1)
        time.sleep(1)
        before = activity(cluster.a)
        time.sleep(IDLE_S)
        wakeups, busy_ns = (late - early for early, late in zip(before, activity(cluster.a)))
    yield Line(row, "wake-ups of a daemon with an idle channel", wakeups / IDLE_S, "/s", ("<=", 10))
    yield Line(row, "its share of a processor", busy_ns / IDLE_S / 1e7, "%", ("<=", 0.1))
