"""Whole processes, through a real shell."""

import os
import pty
import signal
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import pytest
from support import FIXTURES, assert_same_arrays, environment, graph_model, shell

TORCHRUN = f"GLOO_SOCKET_IFNAME=lo {sys.executable} -m torch.distributed.run --standalone --local-addr 127.0.0.1"


def test_the_pipeline_through_pipes_gives_the_bytes_that_files_give(project):
    result = shell(f"""
        C="--device cpu"
        cbctool learn-vcs train.h5 --concepts 48 $C | cbctool fit-em train.h5 $C |
            cbctool train --head compnet train.h5 --epochs 3 $C > piped.h5
        cbctool occlude test --size 112 --occluders '{FIXTURES}/cutouts' | cbctool extract-features --like piped.h5 $C |
            cbctool evaluate -m compnet.h5 --json > result.json
        cbctool train < train.h5 | cbctool scg --top 2 |
            cbctool wordnet-score --synsets <(cat '{FIXTURES}/synsets.yaml') --json
    """)
    assert Path("piped.h5").read_bytes() == Path("compnet.h5").read_bytes()
    assert Path("result.json").read_bytes() == project("evaluate grid.h5 -m compnet.h5 --json").data
    assert result.json["edges"] == 2 and "waiting for the concepts on standard input" in result.err
    assert not os.listdir("../tmp")


def test_when_a_stage_fails_the_later_ones_say_that_their_input_was_empty(project):
    Path("cbc.h5").rename("model.h5")
    errors = shell("cbctool learn-vcs absent -q | cbctool fit-em train.h5 -q | cbctool scg -q -o g.gml", status=1).err
    assert errors.count("standard input is empty") == 2 and len(errors.splitlines()) == 3 and not Path("g.gml").exists()


def test_stream_rules(project):
    Path("cbc.h5").rename("model.h5")
    graph = project("scg").data
    assert shell("cbctool scg <&-").data == shell("cat model.h5 | cbctool scg -").data == graph
    assert shell("echo untouched | { cbctool scg model.h5 -o g.gml; cat; }").out == "untouched\n"
    shell("echo first > log; cbctool scg -o /dev/stdout >> log")
    assert Path("log").read_bytes() == b"first\n" + graph
    assert "both an input and the output" in shell("cbctool info model.h5 >> model.h5", status=1).error


def test_a_closed_pipe_ends_quietly(cbctool):
    graph_model(map(str, range(200)), [[1]] * 200, "model.h5")
    assert shell("cbctool scg -q | head -1") == (b"graph [\n", "")


def on_terminal(line):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        line.split(),
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=environment(NO_COLOR="1", TERM="xterm", COLUMNS="80"),
    )
    os.close(theirs)
    output = b""
    try:
        while chunk := os.read(ours, 4096):
            output += chunk
    except OSError:
        pass
    os.close(ours)
    return process.wait(), output.decode()


def test_a_terminal_gets_drawn_tables_and_bars_but_no_binary(project):
    status, output = on_terminal("cbctool evaluate grid.h5 -m em.h5")
    assert status == 0 and "\t" not in output and all(text in output for text in ("─", "L3-object", "Scoring"))
    assert on_terminal("cbctool learn-vcs train.h5")[0] == 2
    graph_model(["[bold]x[/bold]", "\x1b[2Jy"], [[1], [1]], "model.h5")
    output = on_terminal("cbctool scg --components")[1]
    assert "[bold]x[/bold]" in output and "\x1b[2J" not in output


@pytest.mark.parametrize(
    "line", ["--help", "train --help", "scg cbc.h5", "info cbc.h5", "wordnet-score cbc.h5 --hierarchy t"]
)
def test_light_commands_do_not_import_torch(project, line):
    Path("t").write_text("sandal,shoe\nsneaker,shoe\ntrousers,garment\n")
    imported = [
        row.split("|")[-1].strip() for row in shell(f"cbctool {line}", PYTHONPROFILEIMPORTTIME="1").err.splitlines()
    ]
    assert "typer" in imported and "torch" not in imported


def test_shell_completion(cbctool):
    assert (
        shell("_CBCTOOL_COMPLETE=complete_bash COMP_WORDS='cbctool word' COMP_CWORD=1 cbctool").out == "wordnet-score\n"
    )


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_the_old_output_and_only_what_resumes_it(project, stop):
    Path("m.h5").write_text("earlier")
    before, line = (
        set(os.listdir()),
        "cbctool train train --head linear --backbone pixels --size 32 --epochs 100000 -o m.h5",
    )
    restore = "import os, signal, sys; signal.signal(2, signal.SIG_DFL); os.execvp(sys.argv[1], sys.argv[1:])"
    process = subprocess.Popen(
        [sys.executable, "-c", restore, *line.split()],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=environment(),
    )
    while not any(Path().glob("m.h5.resume/*/checkpoint.h5")):
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(stop)
    assert b"Traceback" not in process.communicate(timeout=60)[1] and process.returncode in (128 + stop, -stop)
    assert Path("m.h5").read_text() == "earlier" and set(os.listdir()) == before | {"m.h5.resume"}
    assert stop == signal.SIGKILL or not any(Path("../tmp").glob("cbctool-*"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_arrives_in_a_finaliser_still_stops_the_program(stop):
    script = f"""
import signal, time
from cbctool.runtime.signals import stop_on_signals
class Freed:
    def __del__(self):
        signal.raise_signal({stop})
signal.signal(2, signal.SIG_DFL)
stop_on_signals()
Freed()
for _ in range(1000):
    time.sleep(0.01)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (128 + stop, b"")


@pytest.mark.parametrize("line", ["occlude test", "combine linear.h5 em.h5"])
def test_a_full_disk_keeps_the_old_output(project, line):
    Path("out.h5").write_text("earlier")
    before = set(os.listdir())
    assert "make room" in shell(f"ulimit -f 20; cbctool {line} -o out.h5", status=1).error
    assert Path("out.h5").read_text() == "earlier" and set(os.listdir()) == before


def huge_png(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)) + chunk(b"IDAT", b"")
    )


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("name", "content", "line", "words"),
    [
        ("big.png", huge_png(60_000), "occlude big.png -o out", "limit of 250,000,000 pixels"),
        ("c.yaml", b"a: " + b"[" * 100_000, "info --config c.yaml", "nests deeper"),
        ("c.yaml", b"#" * (5 << 20), "info --config c.yaml", "limit of 4 MiB"),
        ("s.yaml", LAUGHS.encode(), "wordnet-score --synsets s.yaml", "nothing nested"),
        ("g.gml", b"graph [ " + b"a [ " * 100_000, "wordnet-score g.gml", "nests too deeply"),
        ("g.json", b'{"nodes":' + b"[" * 100_000, "wordnet-score g.json", "nests too deeply"),
    ],
    ids=range(6),
)
def test_limits_hold_under_a_cap_on_memory_and_time(cbctool, name, content, line, words):
    graph_model("ab", [[1], [1]], "model.h5")
    Path(name).write_bytes(content)
    assert words in shell(f"ulimit -d 1000000 -t 20; cbctool {line}", status=1, OPENBLAS_NUM_THREADS="1").error


@pytest.mark.parametrize(
    ("line", "tolerance"),
    [
        ("learn-vcs train.h5 --concepts 24", 1e-4),
        ("fit-em train.h5 -m concepts.h5", 1e-4),
        ("train train.h5 --epochs 2", 2e-3),
        # Adam takes a full step in the direction of a gradient's rounding error where that is all there is.
        ("train train.h5 --head compnet -m em.h5 --epochs 2", 1e-2),
        ("train train train.h5 --head compnet -m em.h5 --occluders test/sandal --epochs 1", 1e-2),
    ],
)
def test_two_processes_give_the_result_of_one(project, line, tolerance):
    project(f"{line} --device cpu -o one.h5")
    shell(f"{TORCHRUN} --nproc-per-node 2 -m -- cbctool {line} --device cpu -o two.h5")
    assert_same_arrays("one.h5", "two.h5", tolerance)
    one, two = (project(f"info {name}.h5 --json").json for name in ("one", "two"))
    for ours, theirs in zip(one["history"], two["history"], strict=True):
        assert ours == pytest.approx(theirs, abs=1e-3)


def test_the_process_group_is_gone_before_a_process_exits(cbctool):
    Path("job.py").write_text("""
import gc, weakref, torch
from cbctool.runtime.distributed import process_group
with process_group(torch.device("cpu")):
    group = weakref.ref(torch.distributed.group.WORLD)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()
gc.collect()
print(group())
""")
    assert shell(f"{TORCHRUN} --nproc-per-node 1 job.py").out.split()[-1] == "None"
