"""`gpuobs report --html`, in headless Chromium."""
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from conftest import skip_outside_ci
from tools.browser import Browser
from tools.machine_files import LIBRARIES, Machine, nvidia_gpu
from tools.session import BUILD, DRIVER, GPUOBS, ROOT, Session

MARKUP = "</script><img src=x onerror=alert(1)><!--\"'&amp;"
KERNEL = MARKUP + "\x1b[2J\u202e\udcff"
KERNEL_SHOWN = MARKUP + r"\x1b[2J\xe2\x80\xae\xff"
PROCESS = "<img src=y>\n"
PROCESS_SHOWN = r"<img src=y>\x0a"


@pytest.fixture(scope="module")
def shared():
    with tempfile.TemporaryDirectory(prefix="gpuobs-test-") as folder:
        session = Session(Path(folder))
        yield session
        session.close()


@pytest.fixture(scope="module")
def browser(shared):
    return Browser(shared)


def write_page(session, name, *traces):
    page = session.folder / name
    session.start(GPUOBS, "report", *traces, "--html", page).finish()
    return page


@pytest.fixture(scope="module")
def trace(shared):
    """Every name in it is markup. The clock dips once, and the temperature has a gap."""
    if not (LIBRARIES / "libnvidia-ml.so.1").exists():
        skip_outside_ci("nvml.h is not installed")
    machine = Machine(shared)
    machine.with_nvml()
    machine.values.write({"init": 0, "count": 1} | nvidia_gpu(0, name=MARKUP))
    script = shared.folder / f"{MARKUP}.py"
    script.parent.mkdir()
    shutil.copy(ROOT / "tests/workloads/page_job.py", script)
    job = shared.start_ready(sys.executable, script, DRIVER, KERNEL, PROCESS)
    gpuobs = machine.attach(job, "--cpu-sample", "999")
    machine.values.wait_read("0/reasons")
    machine.values.write({"0/temperature": "error 999"})
    job.go()
    job.wait_ready()
    for changes in ({"0/clock": 345}, {"0/clock": 1980, "0/temperature": 75}):
        machine.values.write(changes)
        machine.values.wait_read("0/reasons")
    gpuobs.stop()
    return shared.output.rename(script.with_suffix(".pftrace"))


@pytest.fixture(scope="module")
def path(shared, trace):
    return write_page(shared, "page.html", trace)


@pytest.fixture
def page(browser, path):
    browser.open(path)
    yield browser
    assert browser.problems() == []
    assert browser.requests() == [path.as_uri()]


def legends(page):
    pairs = "[e.querySelector('b').textContent, e.querySelector('.legend li').textContent]"
    return dict(page.each(".plot", pairs))


def width_of(page, text):
    """Of all frames that hold the text, as a share of the graph's."""
    widths = page.each(".frame", "[e.textContent, parseFloat(e.style.width)]")
    return sum(width for name, width in widths if text in name) / 100


def test_findings_and_plots_need_no_script(browser, path):
    browser.open(path, scripts=False)
    # On a busy machine, there are other findings too.
    [finding] = [card for card in browser.each(".ranked") if "wait after every launch" in card]
    assert f"{MARKUP}.py:" in finding
    shown = legends(browser)
    assert shown["clock"] == "GPU 0 345 MHz to 1,980 MHz"
    assert shown["live memory"].endswith(" 3.0 MiB") and "launch" in shown
    assert min(browser.each(".plot .line", "e.getBoundingClientRect().width")) > 0
    assert browser.each(".frame") == []


def test_a_gap_is_no_zero(page):
    assert legends(page)["temperature"] == "GPU 0 71 C to 75 C"
    index = list(legends(page)).index("temperature")
    plot = f".plot:nth-child({index + 1})"
    steps = page.each(f"{plot} .line", "e.dataset.steps")[0].rstrip(",").split(",")
    spans = [[int(x) for x in step.split()[:2]] for step in steps]
    _, middle = max((b[0] - a[1], (a[1] + b[0]) / 2) for a, b in zip(spans, spans[1:]))
    page.point_at(f"{plot} svg", across=middle / 1000)
    assert page.each("#tip div")[1] == "GPU 0: unknown"
    page.point_at(f"{plot} svg", across=0.995)
    assert page.each("#tip div")[1] == "GPU 0: 75 C"
    assert page.each(f"{plot} .gap")


def test_the_flame_graph_zooms_and_searches(page):
    page.choose("#weight", "Calls")
    assert width_of(page, "upload") == pytest.approx(50 / 1251, abs=1e-4)
    page.point_at(".frame.own", "upload")
    assert page.each("#tip div")[1] == "50, 4.0% of all"
    page.click(".frame.own", "upload")
    assert (width_of(page, "upload"), width_of(page, "forward")) == (1, 0)
    page.click("#reset")
    assert width_of(page, "forward") == pytest.approx(1200 / 1251, abs=1e-4)

    page.click("#search")
    page.send("Input.insertText", text="cuStreamSync")
    assert page.each(".found") == ["cuStreamSynchronize"]
    assert page.each("output") == ["Matches: 600, 48.0% of all"]
    assert page.each(".frame.native")
    page.click("#hides")
    assert page.each(".frame.native") == [] and page.each(".found") == ["cuStreamSynchronize"]
    page.choose("#weight", "Host time in calls")
    assert width_of(page, "cuStreamSynchronize") > width_of(page, "cuMemAlloc")
    page.choose("#weight", "Time off the CPU")
    assert "sleep" in page.each(".frame.state")
    page.choose("#weight", "CPU samples")
    assert width_of(page, "forward") > 0 and page.each(".frame.call") == []


def test_names_stay_text(page):
    page.choose("#weight", "Calls")
    assert page.each(".frame.kernel") == [KERNEL_SHOWN]
    assert page.each(".frame.process") == ["all", PROCESS_SHOWN]
    page.point_at(".frame.own", "forward")
    assert f"{MARKUP}.py:" in page.each("#tip div")[0]
    assert KERNEL_SHOWN in page.each("td")
    assert MARKUP in page.evaluate("document.title")
    assert any(MARKUP in title for title in page.each(".card:not(.ranked) h4"))
    assert legends(page)["launch"].startswith(PROCESS_SHOWN)
    assert (page.each("img"), len(page.each("script"))) == ([], 2)
    assert not re.search("[\x1b\u202e]", page.evaluate("document.body.textContent"))


def test_its_policy_stops_any_other_script(browser, path):
    edited = path.with_name("edited.html")
    edited.write_text(path.read_text().replace("<main>", "<main><script>window.ran = 1</script>"))
    browser.open(edited)
    assert browser.evaluate("window.ran") is None and browser.each(".frame")


def test_it_suits_a_dark_and_narrow_screen(browser, path):
    colours = []
    browser.resize(400, 800)
    for scheme in ("light", "dark"):
        browser.open(path, scheme=scheme)
        colours += browser.each("body", "getComputedStyle(e).backgroundColor")
        assert browser.evaluate("document.documentElement.scrollWidth") <= 400
    browser.resize(1280, 900)
    assert colours[0] != colours[1]


def test_several_traces_and_device_time_on_real_opencl(shared, browser, trace):
    shared.record(BUILD / "examples/heat", args=["--device-timing"])
    browser.open(write_page(shared, "both.html", trace, shared.output))
    assert [title.split(",")[0] for title in browser.each("summary")] == ["Trace 1", "Trace 2"]
    browser.choose("#weight", "Device time")
    browser.point_at(".frame.process", "all")
    [(total_ns,)] = shared.trace().rows("select sum(dur) from gpu_slice")
    number, unit = browser.each("#tip div")[1].split(",")[0].split()
    scale = {"us": 1e3, "ms": 1e6, "s": 1e9}[unit]
    assert float(number) == pytest.approx(total_ns / scale, abs=0.051)
    assert width_of(browser, "clEnqueueNDRangeKernel") >= width_of(browser, "diffuse") > 0.2
    assert width_of(browser, "not seen") == 0 and browser.problems() == []
