"""A run in progress. The page's thread reads what the agents have already reported; the engine's thread acts."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import GaussianBelief
from beliefwire.analysis.plots.posteriors import Posteriors
from beliefwire.analysis.plots.scene import Scene, Setting, Snapshot
from beliefwire.coordinator.control.coordinator import Coordinator, Stage
from beliefwire.coordinator.control.launcher import MESSAGE_COST_S
from beliefwire.coordinator.control.steering import Steering
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.judging.summary import describe_plan
from beliefwire.coordinator.plan.building import amend_plan
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.recording.directory import Directory, concatenate
from beliefwire.coordinator.recording.metrics import Stretch
from beliefwire.coordinator.recording.provenance import write_scenario
from beliefwire.coordinator.recording.recorder import Recorder
from beliefwire.coordinator.scenario.loading import parse_value
from beliefwire.dashboard.densities import compare
from beliefwire.dashboard.view import Json, View
from beliefwire.protocol.errors import InputError

BLINK_S, WATCHABLE_S, LONGEST_TICK_S = 2.5, 60.0, 0.5
MEASURE_S = 0.5
SHORT_TICK_S = 0.05


def _work_s(plan: Plan) -> float:
    """About the processor time of one round."""
    return len(plan.network.speakers) * MESSAGE_COST_S


def paced(plan: Plan, stated: set[str]) -> Plan:
    """Stretch a run that would be over in a blink, unless the keys `stated` in [timing] set a pace."""
    round_s = max(float(plan.ticks_s.max()), _work_s(plan))
    if "tick" in stated or plan.rounds * round_s > BLINK_S:
        return plan
    changes = {"timing.tick": f"{1000 * min(WATCHABLE_S / plan.rounds, LONGEST_TICK_S):.3g}ms"}
    if "patience" not in stated:
        changes["timing.patience"] = "1s"  # A killed agent then freezes the picture only briefly.
    return amend_plan(plan, changes)


class LiveRun(View, Watcher):
    steers = True

    def __init__(self, plan: Plan, directory: Directory, terminal: Watcher) -> None:
        network = plan.network
        arcs = network.speakers, network.listeners
        setting = Setting(describe_plan(plan, "processes"), plan.as_table(), network.names, arcs, network.attributes)
        super().__init__(directory.path, setting, isinstance(plan.belief, GaussianBelief))
        self.is_busy = plan.ticks_s.min() < max(SHORT_TICK_S, 4 * _work_s(plan))
        self._plan, self._directory, self._terminal = plan, directory, terminal
        self._core: Coordinator | None = None
        self._recorder: Recorder | None = None
        self._steering: Steering | None = None
        self._requests: SimpleQueue[tuple[Json, Future[None]]] = SimpleQueue()
        self._centralised: Any = None
        self._trail: dict[int, tuple[Array, Array | None]] = {}  # the agents' and the centralised beliefs, by round
        self._wanted = False  # whether a page has asked since the last measurement
        self._measured_s = 0.0

    # In the engine's thread

    def tell(self, message: str) -> None:
        self._terminal.tell(message)

    def look(self, core: Coordinator, recorder: Recorder) -> None:
        self._core, self._recorder = core, recorder
        self._terminal.look(core, recorder)
        if self._wanted and monotonic() > self._measured_s + MEASURE_S:
            recorder.measure()
            self._wanted, self._measured_s = False, monotonic()
        self._centralised = next(reversed(recorder.metrics.centralised), None)
        if latest := recorder.metrics.latest:
            self._extend_trail(latest)
        while core.stage is Stage.RUNNING:
            try:
                request, answer = self._requests.get_nowait()
            except Empty:
                return
            if answer.set_running_or_notify_cancel():
                try:
                    core.set_time(monotonic())
                    self._steering = self._steering or Steering(core)
                    _carry_out(self._steering, request)
                    write_scenario(core.plan, self._directory)
                    answer.set_result(None)
                except InputError as error:
                    answer.set_exception(error)

    def _extend_trail(self, latest: Stretch) -> None:
        """The scene shows measured rounds, so that the beliefs in it and the truth are of the same round."""
        if (round_ := int(latest.rounds[-1])) not in self._trail:
            trail = self._trail | {round_: (latest.x[-1].copy(), self._centralised)}
            self._trail = {kept: trail[kept] for kept in self.setting.trail(np.array(sorted(trail))).tolist()}

    # In the page's thread

    def control(self, request: Json) -> None:
        if request.get("action") == "truth" and self._plan.path:
            raise InputError("The truth of this run follows a path of its own, so it cannot be set by hand.")
        answer: Future[None] = Future()
        self._requests.put((request, answer))
        try:
            answer.result(timeout=10)
        except TimeoutError:
            answer.cancel()
            raise InputError("The run has not started, or is over.") from None

    def moment(self, frame: int | None) -> Json:
        self._wanted, core = True, self._core
        stage = "starting" if core is None or not core.epoch_s else "running"
        return {"status": stage, "round": core.agents.furthest_round if core else 0, "frames": 0, "verdict": ""}

    def beliefs(self, frame: int | None) -> Json:
        x = np.array(np.broadcast_to(self._plan.prior, (self._plan.network.size, self._plan.belief.size)))
        for agent in self._core.agents.all if self._core else ():
            if report := agent.report:
                x[agent.index] = np.frombuffer(report.belief)
        belief = self._plan.belief
        with np.errstate(all="ignore"):
            return {**belief.keys(x), "estimate": belief.shown(belief.estimate(x)[:, :1])}

    def centralised(self, frame: int | None) -> Json | None:
        x = self._centralised
        return None if x is None else self._plan.belief.keys(x[0])

    def densities(self, name: str, frame: int | None) -> Json:
        """The centralised belief lags behind the reports, so a state that moves is compared in a measured round."""
        if not (self.setting.moves and (trail := self._trail)):
            return super().densities(name, frame)
        (x, central), keys = trail[max(trail)], self._plan.belief.keys
        with np.errstate(all="ignore"):
            return compare(self._summary, keys(x[self.index_of(name)]), None if central is None else keys(central[0]))

    def scene(self, frame: int | None) -> Scene | None:
        def read(x: Array) -> Posteriors:
            return Posteriors(self._plan.belief.keys(x))

        with np.errstate(all="ignore"):
            snapshots = [
                Snapshot(round_, read(x), None if central is None else read(central[:1]))
                for round_, (x, central) in self._trail.items()
            ]
        return Scene(self.setting, snapshots, self.metrics()) if snapshots else None

    def metrics(self) -> Mapping[str, Any]:
        batches = list(self._recorder.measured) if self._recorder else []
        return concatenate(batches) if batches else {}

    def events(self) -> Sequence[Json]:
        return [event.record() for event in list(self._recorder.events)] if self._recorder else []

    def facts(self, name: str) -> Json:
        if self._core is None:
            return {}
        agent = self._core.agents.by_name[name]
        counts = {key: sum(getattr(c, key) for c in list(agent.counts.values())) for key in ("sent", "delivered")}
        observations = agent.report.observations if agent.report else 0
        return {
            "pid": agent.pid,
            "restarts": agent.restarts,
            "rounds": agent.rounds,
            "observations": observations,
            **counts,
        }


def _carry_out(steering: Steering, request: Json) -> None:
    match request:
        case {"action": "kill" | "pause" as action, "agent": str(name)}:
            steering.stop(name, "crash" if action == "kill" else "pause")
        case {"action": "restart" | "resume", "agent": str(name)}:
            steering.revive(name)
        case {"action": "cut", "link": [str(), str()] as link}:
            steering.set_link("cut", link, kind="loss", rate=1.0)
        case {"action": "heal", "link": [str(), str()] as link}:
            steering.set_link("cut", link)
        case {"action": "loss", "link": None | [str(), str()] as link, "value": int(rate) | float(rate)}:
            steering.set_link("loss", link, **({"kind": "loss", "rate": rate / 100} if rate else {}))
        case {"action": "delay", "link": None | [str(), str()] as link, "value": int(ms) | float(ms)}:
            steering.set_link("delay", link, **({"kind": "delay", "mean": f"{ms}ms"} if ms else {}))
        case {"action": "truth", "value": str(text)}:
            steering.change_truth(parse_value(text))
        case _:
            raise InputError("That is not a control, or it lacks its agent, link or value.")
