"""The odd rank out, from one `gpuobs stuck` and from the files of many hosts."""
import copy
import json
import re

import pytest

from tools.hung import HUNG_DRIVER, HUNG_JOB, PYTHON
from tools.hung import gpuobs, marked, place, stuck, stuck_once_hung, wait_asleep
from tools.session import ROOT, Session

RANKS, HOSTS, ODD = 64, 8, 17


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The answer for all ranks, its text, and one answer for each eight of them."""
    session = Session(tmp_path_factory.mktemp("ranks"))
    try:
        launcher = session.start(
            PYTHON, HUNG_JOB, "ranks", HUNG_DRIVER, str(RANKS), str(ODD), "sleep"
        )
        for pid in [launcher.wait_ready() for _ in range(RANKS)]:
            wait_asleep(pid)
        whole = stuck_once_hung(launcher.pid, calls=RANKS - 1)
        pids = [p["pid"] for p in whole["processes"] if p["parent_pid"] == launcher.pid]
        pids.sort(key={p["pid"]: p.get("rank") for p in whole["processes"]}.get)
        hosts = [
            stuck("--pid", ",".join(map(str, pids[8 * i : 8 * i + 8])), host=f"node{i}")
            for i in range(HOSTS)
        ]
        return whole, gpuobs("stuck", "--pid", launcher.pid).stdout, hosts
    finally:
        session.close()


@pytest.fixture
def hosts(job):
    return copy.deepcopy(job[2])


def save(folder, answers):
    paths = [folder / f"node{i}.json" for i in range(len(answers))]
    for path, answer in zip(paths, answers):
        path.write_text(json.dumps(answer))
    return paths


def merged(folder, answers, *args):
    return json.loads(gpuobs("report", "--json", *args, *save(folder, answers)).stdout)


def ranks_of(answer):
    return [[rank.get("rank") for rank in group["ranks"]] for group in answer["rank_groups"]]


def waits_of(answer):
    return next(group for group in answer["groups"] if "call" in group)


def check_odd_rank(answer, text, host):
    (finding,) = answer["findings"]
    assert finding["id"] == "odd-rank-out" and finding["advice"]
    assert finding["title"] == f"rank {ODD} on {host} is the odd one out"
    assert place(finding["frame"]) == marked("loader")
    assert finding["frame"]["function"] == "load_batch"
    assert re.search("nanosleep.*63 of the 64 ranks.*cuStreamSynchronize", finding["evidence"])
    # Loader workers have their ranks' labels, and ranks have 1 to 3 helper threads.
    assert ranks_of(answer) == [[ODD], [rank for rank in range(RANKS) if rank != ODD]]
    odd, waiting, *rest = answer["groups"]
    assert [thread["rank"] for thread in odd["threads"]] == [ODD]
    assert waiting["count"] == 63 and place(waiting["frame"]) == marked("wait")
    assert rest[-1]["count"] == sum(rank % 3 + 1 for rank in range(RANKS))
    assert re.search(r"rank \d+", text)[0] == f"rank {ODD}" and "ranks 0-16, 18-63" in text
    assert text.index("load_batch") < text.index("cuStreamSynchronize")


def test_the_sleeper_comes_first_on_one_host(job):
    check_odd_rank(job[0], job[1], "here")


def test_the_sleeper_comes_first_among_many_hosts(tmp_path, hosts):
    answer = merged(tmp_path, hosts)
    check_odd_rank(answer, gpuobs("report", *save(tmp_path, hosts)).stdout, "node2")
    assert merged(tmp_path, [answer]) == answer


def test_waits_that_differ_a_little_do_not_hide_the_sleeper(tmp_path, hosts):
    for frame in waits_of(hosts[0])["stack"]:
        frame["address"] = frame["address"] if "function" not in frame else "0x1234"
        frame |= {"file": "/elsewhere" + frame["file"]} if "file" in frame else {}
    del waits_of(hosts[1])["stack"][0]
    waits_of(hosts[1])["call"]["caller"] -= 1
    # One rank waits on another line.
    other = copy.deepcopy(waits_of(hosts[3]))
    other["threads"] = [waits_of(hosts[3])["threads"].pop(0)]
    next(frame for frame in other["stack"] if frame.get("python"))["line"] += 1
    hosts[3]["groups"].append(other)
    answer = merged(tmp_path, hosts)
    assert [len(ranks) for ranks in ranks_of(answer)] == [1, 1, 62]
    assert ranks_of(answer)[:2] == [[ODD], [24]] and len(answer["findings"]) == 1

    # Without the sleeper, that one is odd.
    (finding,) = merged(tmp_path, hosts[3:])["findings"]
    assert finding["title"].startswith("rank 24 on node3") and "same order" in finding["advice"]


def test_ranks_without_labels_are_told_by_their_pids(tmp_path, hosts):
    for process in [process for host in hosts for process in host["processes"]]:
        process["labels"] = {}
    (finding,) = merged(tmp_path, hosts)["findings"]
    assert re.match(r"pid \d+ on node2", finding["title"])
    assert place(finding["frame"]) == marked("loader") and "63 of the 64" in finding["evidence"]


def test_where_all_wait_none_is_blamed_and_missing_ranks_are_named(tmp_path, hosts):
    del hosts[2]
    answer = merged(tmp_path, hosts)
    assert answer["findings"] == [] and "all 56 are sleeping" in answer["verdict"]
    assert answer["rank_notices"][0].startswith("Rank 16 is not among these (8 missing")
    assert "No rank is the odd one out" in gpuobs("report", *save(tmp_path, hosts)).stdout


def test_a_rank_whose_memory_cannot_be_read_is_odd_although_its_label_is_unknown(tmp_path, hosts):
    thread = waits_of(hosts[4])["threads"].pop(1)
    hosts[4]["processes"][thread["process"]] |= {"labels": {}, "has_runtime": False}
    hosts[4]["groups"].append({"threads": [thread | {"state": "blocked", "caveat": "locked"}]})
    (finding,) = merged(tmp_path, hosts[3:])["findings"]
    assert finding["title"] == f"pid {thread['pid']} on node4 is the odd one out"
    assert "kernel log" in finding["advice"] and "39 of the 40" in finding["evidence"]


def test_two_looks_at_one_host_are_noticed(tmp_path, hosts):
    assert "more than once" in merged(tmp_path, hosts[:1] * 2)["rank_notices"][0]


def test_own_code_applies_to_the_files(tmp_path, hosts):
    answer = merged(tmp_path, hosts, "--own-code", "threading.py")
    assert "frame" not in answer["findings"][0]
    assert merged(tmp_path, [answer])["own_code"] == ["threading.py"]


def test_what_other_tools_make_of_the_files_is_read(tmp_path, hosts):
    path = tmp_path / "all"
    texts = [json.dumps(host | {"later": [1]}, indent=2, sort_keys=True) for host in hosts]
    path.write_bytes(("\ufeff\n" + "\n".join(texts)).replace("\n", "\r\n").encode())
    assert json.loads(gpuobs("report", "--json", path).stdout) == merged(tmp_path, hosts)


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text[:1], "cut short"),
        (lambda text: text.replace('"groups"', "groups"), "damaged in line 1"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2 of stuck's JSON"),
        (lambda text: text.replace('"groups"', '"other"'), '"groups" is missing'),
        (lambda text: text.replace('"process": 0', '"process": 99'), '"process" is missing or'),
        (lambda text: re.sub(r'"caller": \d+', '"caller": -1', text), '"caller" is missing or'),
        (lambda text: '{"traceEvents": []}', "not that of `gpuobs stuck --json`"),
        (lambda text: '{"a": ' + "[" * 100_000, "damaged"),
    ],
)
def test_a_bad_file_gets_one_line(tmp_path, hosts, spoil, message):
    good, bad = save(tmp_path, hosts[:2])
    bad.write_text(spoil(bad.read_text()))
    done = gpuobs("report", good, bad, status=1)
    assert message in done.stderr and str(bad) in done.stderr
    assert done.stderr.count("\n") == 1 and not done.stdout


def test_the_docs_have_every_field(job):
    def names(value):
        if isinstance(value, dict):
            return set(value).union(*map(names, value.values()))
        return set().union(*map(names, value)) if isinstance(value, list) else set()

    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/stuck.md").read_text()))
    assert names(job[0]) - {"container", "slurm_job", "pod", "pod_uid", "namespace"} <= documented


def test_answers_may_come_through_a_pipe(hosts, tmp_path):
    paths = save(tmp_path, hosts)
    piped = gpuobs("report", "--json", "/dev/stdin", *paths[1:], input=paths[0].read_bytes())
    assert piped.stdout == gpuobs("report", "--json", *paths).stdout
