"""What a hunt found, and that in plain words."""

import shlex
from collections import Counter
from pathlib import Path

from beliefwire.coordinator.judging.phrases import agents_named, count
from beliefwire.coordinator.scenario import Scenario
from beliefwire.coordinator.scenario.hunt import KINDS, Hunt
from beliefwire.coordinator.scenario.loading import load_scenario
from beliefwire.experiments.hunting.judge import Ruling, Trial
from beliefwire.experiments.hunting.schedules import Fault, Schedule


class HuntFindings:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._trials: dict[str, Trial] = {}  # A schedule that two workers tried counts once.
        self.find: Trial | None = None
        self.is_shrunk = self.interrupted = False
        self.path: Path | None = None  # of the written find

    def add(self, trial: Trial) -> None:
        self._trials[repr(trial.schedule)] = trial
        if trial.ruling is Ruling.BROKE and (not self.find or len(trial.schedule) <= len(self.find.schedule)):
            self.find, self.is_shrunk = trial, False

    def count(self, ruling: Ruling) -> int:
        return sum(trial.ruling is ruling for trial in self._trials.values())

    @property
    def held(self) -> bool:
        """Whether the hunt ran its course, and nothing broke."""
        return not (self.find or self.interrupted)

    @property
    def faults(self) -> Schedule:
        """The drawn faults that break the scenario, as entries of [[faults]]."""
        return self.find.schedule if self.find else []

    @property
    def scenario(self) -> Scenario:
        """The scenario with those faults after its own."""
        table = self._scenario.model_dump(exclude_unset=True, exclude_none=True)
        changes = {"format": self._scenario.format, "faults": [*table.get("faults", []), *self.faults], "hunt": None}
        return load_scenario(table, changes, keeps_code=True)

    @property
    def exit_status(self) -> int:
        return 130 if self.interrupted else 1 if self.find else 0

    @property
    def verdict(self) -> str:
        lines = ["The hunt was interrupted."] * self.interrupted + (
            self._broke(self.find) if self.find else self._held()
        )
        return "\n".join(filter(None, lines))

    def __repr__(self) -> str:
        return self.verdict

    def _broke(self, find: Trial) -> list[str]:
        own = " on top of its own" * bool(self._scenario.faults)
        lines = [f"The scenario breaks under {count(len(find.schedule), 'fault')}{own}:"]
        lines += [*(f"  {_in_words(fault)}" for fault in find.schedule), find.what]
        if not self.is_shrunk:
            lines.append("Shrinking did not finish, so fewer or milder faults may do the same.")
        if self.path:
            lines.append(f"To see it again: beliefwire run {shlex.quote(str(self.path))} --engine simulated")
        return lines

    def _held(self) -> list[str]:
        held = [trial.schedule for trial in self._trials.values() if trial.ruling is Ruling.HELD]
        if not held:
            return ["No schedule had held or broken yet."]
        kinds = Counter(kind for schedule in held for kind in {fault["kind"] for fault in schedule})
        listed = ", ".join(f"{kinds[kind]:,} with {kind}" for kind in KINDS if kinds[kind])
        most, checked = count(max(map(len, held)), "fault"), self._scenario.expect.model_dump(exclude_none=True)
        return [
            f"Nothing broke. {count(len(held), 'schedule')} of up to {most} held: {listed}.",
            f"They met the bounds on {', '.join(checked)}, and none raised or hung."
            if checked
            else "The scenario has no [expect] table, so only errors and hangs were looked for, and no wrong numbers.",
            self.others(),
        ]

    def others(self) -> str:
        """The schedules that neither held nor broke."""
        slow, void = self.count(Ruling.SLOW), self.count(Ruling.VOID)
        hint = "" if (self._scenario.hunt or Hunt()).for_good else " or healed too late"
        sentences = [
            f"{count(slow, 'schedule')} missed only for want of rounds to recover in." * bool(slow),
            f"{count(void, 'schedule')} did not count, as a fault never happened{hint}." * bool(void),
            "None was finished in time: give it a larger budget." * (not self._trials),
        ]
        return " ".join(filter(None, sentences))


def _in_words(fault: Fault) -> str:
    at, length = fault["at"], fault.get("duration")
    whom = agents_named(fault["agents"]) if "agents" in fault else "all agents"
    whom = "the link from {} to {}".format(*fault["links"][0]) if "links" in fault else whom
    when = f"in round {at}" if isinstance(at, int) else f"at {at}"
    lasting = "for good" if length is None else f"for {count(length, 'round') if isinstance(length, int) else length}"
    rest = [
        f"{key} {value}" for key, value in fault.items() if key not in ("kind", "agents", "links", "at", "duration")
    ]
    return ", ".join([f"{fault['kind']}: {whom}", when, *[lasting] * (fault["kind"] != "join"), *rest])
