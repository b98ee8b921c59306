"""`report` on a trace of each rank, recorded one after another, of a job on the NCCL stand-in."""
import json
import os
import struct
import subprocess
import sys

from tools.programs import STANDINS
from tools.session import GPUOBS, ROOT, wait_until

JOB = ROOT / "tests/workloads/rank_job.py"
RANKS = 3
COMMON_STEPS = 24
NOBODY = -1


class Job:
    def __init__(self, session, late_rank, *traits):
        self.session = session
        self.board = session.folder / "board"
        self.board.write_bytes(bytes(8 * (1 + 2 * RANKS)))
        command = [sys.executable, JOB, STANDINS, self.board, str(RANKS), str(late_rank), *traits]
        self.ranks = [
            session.start_ready(*command, env=os.environ | {"RANK": str(rank)})
            for rank in range(RANKS)
        ]
        self.recorders, self.traces = [], []

    def steps(self):
        return min(struct.unpack_from(f"{RANKS}q", self.board.read_bytes(), 8))

    def run(self, steps):
        wanted = self.steps() + steps
        wait_until(lambda: self.steps() >= wanted, "the job's steps")

    def attach(self, *ranks):
        self.traces.append(self.session.folder / f"{len(self.traces)}.pftrace")
        pids = ",".join(str(rank.pid) for rank in ranks)
        gpuobs = self.session.start(GPUOBS, "-o", self.traces[-1], "--pid", pids)
        gpuobs.wait_for_message("^recording")
        self.recorders.append(gpuobs)

    def finish(self):
        self.run(COMMON_STEPS)
        for gpuobs in self.recorders:
            gpuobs.stop()
        with self.board.open("r+b") as board:
            board.write(b"\1")
        for rank in self.ranks:
            rank.finish()
        return self

    def record_staggered(self):
        for rank in self.ranks:
            self.run(2)
            self.attach(rank)
        return self.finish()

    def report(self, *args):
        return subprocess.check_output([GPUOBS, "report", *args, *self.traces], text=True)

    def answer(self):
        """The comparison of the ranks, and the findings of late ones."""
        report = json.loads(self.report("--json"))
        [comparison] = report["ranks"]["communicators"]
        return comparison, [each for each in report["findings"] if each["id"] == "late-rank"]


def test_waits_align_staggered_attaches_and_the_late_rank_is_named(session):
    job = Job(session, 1, "waits").record_staggered()
    comparison, [_] = job.answer()
    assert (comparison["aligned_by"], comparison["clock_error_ns"]) == ("content", 0)
    assert comparison["collectives"] >= COMMON_STEPS - 2
    late = comparison["ranks"][0]
    assert (late["rank"], late["pid"], late["input"]) == (1, job.ranks[1].pid, 1)
    assert [rank["late"] for rank in comparison["ranks"]] == [True, False, False]
    assert 15e6 < late["late_ns"] / late["times_last"] < 100e6
    line = next(n for n, text in enumerate(JOB.read_text().splitlines(), 1) if "gradients" in text)
    text = " ".join(job.report().split())
    assert "Rank 1 arrives late" in text and f"rank_job.py:{line}" in text
    assert "no clock error is assumed" in text


def test_a_pattern_that_repeats_without_waits_cannot_be_aligned(session):
    job = Job(session, 1).record_staggered()
    comparison, findings = job.answer()
    assert (comparison["aligned"], comparison["obstacle"], findings) == (False, "ambiguous", [])
    assert "cannot be aligned" in " ".join(job.report().split())


def test_counts_that_vary_align_a_healthy_job_and_nobody_is_named(session):
    comparison, findings = Job(session, NOBODY, "varies").record_staggered().answer()
    assert (comparison["aligned_by"], len(comparison["ranks"]), findings) == ("content", RANKS, [])


def test_one_trace_with_all_ranks_since_their_start_aligns_by_sequence(session):
    job = Job(session, 2, "created")
    job.attach(*job.ranks)
    for rank in job.ranks:
        rank.go()
    comparison, [_] = job.finish().answer()
    assert (comparison["aligned_by"], comparison["size"]) == ("sequence", RANKS)
    assert [rank["rank"] for rank in comparison["ranks"] if rank["late"]] == [2]
