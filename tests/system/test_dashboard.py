"""The dashboard of a real run, in a real browser."""

import http.client
import json
import re
import shutil
import signal
import tomllib
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from helpers import events, is_alive, sensors, wait_until
from playwright.sync_api import expect, sync_playwright

import beliefwire
from beliefwire.api import carry_out
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.plan.building import make_plan
from beliefwire.coordinator.recording.directory import Directory, to_json
from beliefwire.dashboard.live import LiveRun
from beliefwire.dashboard.replay import Replay

TAG = "<img src=x onerror=window.hacked=1>"
expect.set_options(timeout=40_000)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page, errors = browser.new_page(viewport={"width": 1400, "height": 900}), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or errors.append(request.url))
        yield page
        browser.close()
    assert not errors


def address(command):
    return wait_until(lambda: re.search(r"^Dashboard: (\S+)\n", command.stdout, re.MULTILINE))[1]


@pytest.fixture
def live(start, write):
    """A run that goes on until it is stopped."""
    graph = {"file": write("g.csv", f"source,target\na,b\nb,{TAG}\n{TAG},d\nd,a\n")}
    scenario = sensors(rounds=20_000, graph=graph, timing={"tick": "20ms", "patience": "300ms"}, record={"every": 10})
    return start("run", write("s.toml", scenario), "--dashboard", "--out", "out")


def click_agent(page, name):
    """With the mouse, where the graph draws it."""
    x, y = page.evaluate(
        """(name) => {
            const [x, y] = graph.points[graph.names.indexOf(name)], { xaxis, yaxis } = $("graph")._fullLayout;
            return [xaxis._offset + xaxis.l2p(x), yaxis._offset + yaxis.l2p(y)];
        }""",
        name,
    )
    box = page.locator("#graph").bounding_box()
    page.mouse.move(box["x"] + x, box["y"] + y)
    page.mouse.click(box["x"] + x, box["y"] + y, delay=50)
    return page.input_value("#agent") == name


def test_a_run_is_broken_by_hand_and_saved_as_a_scenario(page, live, run, tmp_path):
    def press(action, event, **details):
        page.click(f"[data-action={action}]")
        return wait_until(lambda: [e for e in events(tmp_path / "out", event) if details.items() <= e.items()])[-1]

    page.goto(address(live))
    expect(page.locator("#agent-state")).to_have_text("running")
    expect(page.locator("#status")).to_have_text("running")
    wait_until(lambda: click_agent(page, TAG))
    expect(page.locator("#neighbours")).to_have_text("Neighbours (2): b, d")
    pid = next(event["pid"] for event in events(tmp_path / "out", "start") if event["agent"] == TAG)
    assert is_alive(pid)

    press("kill", "crash", agent=TAG)
    assert not is_alive(pid)
    expect(page.locator("#agent-state")).to_have_text("dead")
    expect(page.locator("#log")).to_contain_text(f"{TAG}crash")
    pid = press("restart", "restart", agent=TAG)["pid"]
    expect(page.locator("#agent-state")).to_have_text("running")
    wait_until(lambda: {e["agent"] for e in events(tmp_path / "out", "heard-again")} >= {"b", "d"})

    press("pause", "pause")
    wait_until(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    press("resume", "resume")
    page.select_option("#link", "b")
    press("cut", "began", agent="b")
    wait_until(lambda: page.evaluate("state.marked.cut.length") == 1)
    press("heal", "ended", agent="b")
    page.select_option("#link", "")
    press("loss", "began", agent="a", kind="loss")
    press("delay", "began", agent="a", kind="delay")
    page.fill("#truth", "hot")
    page.click("[data-action=truth]")
    expect(page.locator("#problem")).to_contain_text("expected numbers")
    page.fill("#truth", "9")
    changed = press("truth", "truth")["round"]

    expect(page.locator("#graph")).to_contain_text(TAG[:16])
    assert not page.locator("img").count()
    assert not page.evaluate("window.hacked")
    with page.expect_download() as download:
        page.click("text=Save as scenario")
    download.value.save_as(tmp_path / "saved.toml")
    live.process.send_signal(signal.SIGINT)
    live.finish(130)

    saved = tomllib.loads((tmp_path / "saved.toml").read_text())
    assert [fault["kind"] for fault in saved["faults"]] == ["crash", "pause", "loss", "loss", "delay"]
    again = run(tmp_path / "saved.toml", rounds=changed + 600).summary
    assert all(fault["happened"] for fault in again["faults"])
    assert (again["agents"][TAG]["restarts"], again["metrics"]["target"]) == (1, 9)


def test_requests_without_the_token_or_from_elsewhere_are_refused(live, tmp_path):
    url = urlsplit(address(live))

    def ask(path, body=None, **headers):
        connection = http.client.HTTPConnection(url.netloc, timeout=30)
        connection.request("POST" if body else "GET", path, body, headers)
        status = connection.getresponse().status
        connection.close()
        return status

    wait_until(lambda: len(events(tmp_path / "out", "start")) == 4)
    kill, control = json.dumps({"action": "kill", "agent": "a"}), f"/api/control?{url.query}"
    assert ask(f"/?{url.query}") == ask(f"/api/state?{url.query}") == 200
    assert {ask(path) for path in ("/", "/page.js", "/scenario.toml", "/api/state", "/api/state?token=x")} == {403}
    assert ask("/api/control", kill) == ask(control, kill, Origin="http://elsewhere.test") == 403
    assert ask(control, kill, Host=f"elsewhere.test:{url.port}") == 403
    assert ask(control, "{") == ask(control, '{"action": "kill"}') == ask(control, "[" * 60_000) == 400
    assert not events(tmp_path / "out", "crash")
    listening = [c.laddr for c in psutil.Process(live.process.pid).net_connections() if c.status == "LISTEN"]
    assert listening == [("127.0.0.1", url.port)]


def test_a_finished_run_is_replayed_with_a_slider(page, start, run):
    result = run("hub-crash")
    page.goto(address(start("replay", result.path)))
    expect(page.locator("#verdict")).to_contain_text("Down for good, as planned: agent 0")
    expect(page.locator("#agent-state")).to_have_text("dead")
    expect(page.locator("#controls")).to_be_hidden()
    page.fill("#slider", "20")
    expect(page.locator("#round")).to_have_text("round 20 of 300")
    expect(page.locator("#agent-state")).to_have_text("running")
    then = result.beliefs.query("round == 20 and agent == '0'")["estimate"].item()
    expect(page.locator("#facts")).to_contain_text(f"{then:#.5g}")


def test_hypotheses_are_shown_by_name_with_the_share_that_is_right(page, start, run):
    names = ["calm", "<b>wind</b>", "storm"]
    model = {"family": "gaussian-mean", "hypotheses": names, "parameters": [0, 9, 18]}
    graph = {"kind": "erdos-renyi", "n": 3, "p": 1, "directed": True}
    scenario = sensors(graph=graph, model=model, observations={"truth": {"values": names[1:] + names[:1]}})
    page.goto(address(start("replay", run(scenario, rule__name="alone").path)))
    expect(page.locator("#curves .legend")).to_have_text("share of agents that are right")
    for part in ("#facts", "#graph .colorbar", "#belief"):
        expect(page.locator(part)).to_contain_text(names[1])
    assert page.evaluate("[state.values, [...new Set(state.curves.share_right)]]") == [[1, 2, 0], [1]]
    assert page.evaluate("$('graph').data.find((trace) => trace.marker?.symbol === 'arrow').x.length") == 3 * 6


def test_the_timeline_shows_a_crash_and_the_messages_around_it(page, start, run, write):
    graph = {"file": write("g.csv", f"source,target\na,b\nb,{TAG}\n{TAG},d\nd,a\n")}
    crash = {"kind": "crash", "agents": [TAG], "at": 20, "duration": "300ms"}
    timing = {"tick": "10ms", "patience": "100ms"}
    result = run(sensors(rounds=80, graph=graph, timing=timing, faults=[crash], record={"trace": True}))
    page.goto(address(start("replay", result.path)))
    for phrase in (f"gave up on {TAG}", "was cut off from b", f"took up its link with {TAG} again"):
        expect(page.locator("#log")).to_contain_text(phrase)
    expect(page.locator("#lanes .legend")).to_have_text("crashedgave upcut offrelinked")
    expect(page.locator("#exchange-title")).to_have_text("Messages of agent a around round")

    def click_start_of_crash():
        box = page.locator("#lanes .scatterlayer .point").first.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=50)
        page.wait_for_timeout(400)  # or the next try would make a double click
        return page.input_value("#agent") == TAG

    page.locator("#lanes").scroll_into_view_if_needed()
    wait_until(click_start_of_crash, 20)
    expect(page.locator("#exchange-title")).to_have_text(f"Messages of agent {TAG} around round")
    expect(page.locator("#around")).to_have_value("20")
    expect(page.locator("#exchange .ytick")).to_have_text(["b", TAG[:16], "d"])
    assert not page.locator("img").count() and not page.evaluate("window.hacked")

    report = result.report(round=60).read_text()
    assert "around its round 60" in report and "Faults and time-outs" in report and TAG not in report


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        ({"family": "bernoulli"}, 0.3),
        ({"family": "bernoulli", "hypotheses": [0.3, 0.6]}, 0.3),
        ({"family": "poisson", "grid": {"low": 1, "high": 5}}, 3),
        ({"family": "gaussian-precision"}, 2),
        ({"family": "gaussian"}, [100, 2]),
        ({"family": "gaussian", "hypotheses": [[0, 1], [1, 1], [1, 2]]}, [1, 2]),
        ({"family": "multinomial", "trials": 3}, [0.2, 0.3, 0.5]),
    ],
)
def test_every_kind_of_belief_is_drawn_live_and_replayed(tmp_path, model, truth):
    plan = make_plan(beliefwire.scenario(sensors(model=model, observations={"truth": truth})))
    live = LiveRun(plan, directory := Directory(tmp_path), Watcher())
    assert len(json.loads(to_json(live.state(None)))["values"]) == len(live.graph["points"]) == 6
    to_json(live.agent("0", None))  # a flat prior has no density yet
    replay = Replay(carry_out(plan, "simulated", directory, Watcher())[0])
    belief = replay.agent("0", None)["belief"]
    assert list(belief["series"]) == ["this agent", "centralised"]
    for x, y in belief["series"].values():
        mass = np.sum(y) if model.keys() & {"grid", "hypotheses"} else np.trapezoid(y, x)
        assert mass == pytest.approx(1, abs=0.01)


def test_a_short_run_is_paced(start, tmp_path):
    command = start("run", "quickstart", "--dashboard", "--out", "out")
    wait_until(lambda: events(tmp_path / "out", "start"))
    command.process.send_signal(signal.SIGINT)
    command.finish(130)
    assert tomllib.loads((tmp_path / "out/scenario.toml").read_text())["timing"]["tick"] == "300ms"
