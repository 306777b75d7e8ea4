"""How a conserving rule keeps the network's evidence through outages that nobody foresaw.

The two ends of a link give up and resume at different moments, and a round that only one of them counts would make or
destroy evidence. So each end keeps a ledger of all that has crossed the link. After a break the two exchange
statements, and one makes up the difference. Amounts are weighted by the agents' stakes, so both ends write the same.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.core.neighbours import UP, Neighbour, Neighbours, RoundLinks
from beliefwire.agent.learner import Learner
from beliefwire.agent.rules import Heard
from beliefwire.protocol import messages as m

LOG_ROUNDS, LOG_BYTES = 64, 1 << 16  # Rounds are added up in batches, which costs far less than one at a time.


class Ledger(ABC):
    """Its arrays have a row for each neighbour, and a column for each of the agent's holdings."""

    reads_outgoing = True  # whether `outgoing` must see every message, and not only a lie

    def __init__(self, spec: m.Spawn, neighbours: Neighbours, learner: Learner) -> None:
        self._name, self._stake, self._neighbours, self._learner = spec.agent, spec.stake, neighbours, learner
        self._rows = {name: row for row, name in enumerate(neighbours.by_name)}
        shape = len(self._rows), learner.rule.holdings(learner.belief).shape[1]
        self._books: dict[str, Any] = self._open_books(shape)
        self.owed: Array | None = None  # what the agent has yet to add to its holdings
        self._due_round = 0  # Before this round the agent is only making up for rounds that it lost.

    @abstractmethod
    def _open_books(self, shape: tuple[int, int]) -> dict[str, Any]: ...

    @abstractmethod
    def outgoing(self, told: Array, links: RoundLinks) -> Array:
        """What is really sent: one row for all, or one for each neighbour."""

    @abstractmethod
    def incoming(self, heard: Heard, round_: int) -> Heard:
        """What the rule is to hear."""

    @abstractmethod
    def statement(self, neighbour: Neighbour) -> Array: ...

    @abstractmethod
    def settle(self, neighbour: Neighbour, statement: Array) -> int:
        """Bring the books into line with the neighbour's. Returns the first round in which the link may be used."""

    @abstractmethod
    def gains(self) -> Array:
        """All that the agent has gained over each link."""

    def _add_up(self) -> None:  # noqa: B027
        """Bring the books up to date."""

    def _owe(self, amount: Array) -> None:
        """An impossible hypothesis spreads as it is, so infinite amounts stay out of the books."""
        if (amount := _finite(amount)).any():
            self.owed = amount / self._stake + (0.0 if self.owed is None else self.owed)

    def pay(self, round_: int) -> None:
        if self.owed is not None and round_ >= self._due_round:
            self.owed = self._learner.receive(self.owed)

    def checkpoint(self) -> dict[str, Any]:
        self._add_up()
        return {"books": self._books, "owed": self.owed, "due_round": self._due_round}

    def restore(self, state: dict[str, Any]) -> None:
        self._books, self.owed, self._due_round = state["books"], state["owed"], state["due_round"]


class Flows(Ledger):
    """For a rule that averages. A link's flow is the sum of a_ij (x_j - x_i), and the other end's is its negative.

    Each flow has a version, which in lockstep is the last round that it covers. The end with the lower version adopts
    the other's flow, and so completes the exchange that it had missed.
    """

    reads_outgoing = False

    def __init__(self, spec: m.Spawn, neighbours: Neighbours, learner: Learner) -> None:
        super().__init__(spec, neighbours, learner)
        self._heard, self._last_round, self._most_rounds = Heard.nothing(), 0, 0
        self._log: list[bytes] = []  # the messages of the rounds that are not yet in the books
        self._told: Array | None = None

    def _open_books(self, shape: tuple[int, int]) -> dict[str, Any]:
        return {"flows": np.zeros(shape), "versions": np.zeros(shape[0])}

    def outgoing(self, told: Array, links: RoundLinks) -> Array:
        self._told = None if told is self._learner.message else told
        return told

    def incoming(self, heard: Heard, round_: int) -> Heard:
        if heard is not self._heard or len(self._log) > self._most_rounds:
            self._add_up()
            self._heard, self._most_rounds = heard, min(LOG_ROUNDS, LOG_BYTES // heard.messages.nbytes)
        self._last_round = round_
        if self._told is None:
            self._log.append(heard.messages.tobytes())
        else:  # A liar's books have what it said, as its neighbours' do.
            self._log.append(self._told.tobytes() + heard.messages[1:].tobytes())
            self._told = None
        return heard

    def gains(self) -> Array:
        self._add_up()
        return self._books["flows"]

    def _add_up(self) -> None:
        if self._log:
            heard, rounds = self._heard, np.frombuffer(b"".join(self._log)).reshape(-1, *self._heard.messages.shape)
            with np.errstate(invalid="ignore"):
                differences = _finite(rounds[:, heard.speakers] - rounds[:, :1]).sum(axis=0)
            self._books["flows"][heard.speakers - 1] += self._stake * heard.weights[:, None] * differences
            self._books["versions"][heard.speakers - 1] = self._last_round
            self._log.clear()

    def statement(self, neighbour: Neighbour) -> Array:
        row = self._rows[neighbour.name]
        return np.append(self.gains()[row], self._books["versions"][row])

    def settle(self, neighbour: Neighbour, statement: Array) -> int:
        self._add_up()
        self._adopt(self._rows[neighbour.name], statement[:-1], statement[-1])
        next_round = int(self._books["versions"][self._rows[neighbour.name]]) + 1
        self._due_round = max(self._due_round, next_round - 1)
        return next_round

    def _adopt(self, row: int, their_flow: Array, version: float) -> None:
        if version > self._books["versions"][row]:
            self._owe(-their_flow - self._books["flows"][row])
            self._books["flows"][row], self._books["versions"][row] = -their_flow, version


class FreeFlows(Flows):
    """For a rule that averages in free time, where a neighbour's latest belief is older, and so smaller, than its own.

    Beliefs change only by flows, which each frame carries. The end with the lower name owns the link: it offers the
    flow that the other end last confirmed, plus one step toward that end's belief. The other end adopts the offer, and
    the owner does so once it hears of that. Hearing a frame twice, or never, then changes nothing. A link has one offer
    open at a time, since two series of offers could settle on flows that differ by a current round a cycle.
    """

    reads_outgoing = True

    def _open_books(self, shape: tuple[int, int]) -> dict[str, Any]:
        """Each row of `said` is a flow and its version: an offer, or the confirmation of one."""
        return super()._open_books(shape) | {"said": np.zeros((shape[0], shape[1] + 1))}

    def outgoing(self, told: Array, links: RoundLinks) -> Array:
        super().outgoing(told, links)
        epochs = [neighbour.epoch for neighbour in self._neighbours.all]
        return np.column_stack([told.repeat(len(epochs), axis=0), self._books["said"], epochs])

    def incoming(self, heard: Heard, round_: int) -> Heard:
        flows, said, own, owned = self._books["flows"], self._books["said"], self._learner.message.copy(), []
        width, owed_before = own.shape[1], self.owed
        for speaker, weight in zip(heard.speakers.tolist(), heard.weights.tolist(), strict=True):
            row, message = speaker - 1, heard.messages[speaker]
            neighbour, belief, (version, epoch) = self._neighbours.all[row], message[:width], message[-2:]
            own[0, belief == -np.inf] = -np.inf
            if neighbour.link is UP and epoch == neighbour.epoch:
                is_owner, flow = self._name < neighbour.name, message[width:-2]
                is_offer = not is_owner and version > said[row, -1]
                declines = is_offer and self._overdraws(own[0], -flow - flows[row])
                self._adopt(row, -flows[row] if declines else flow, version)
                if is_owner and version == said[row, -1]:
                    owned.append((row, weight, belief))
        settled = own[0] + (0.0 if self.owed is None else self.owed) if self._told is None else self._told[0]
        for row, weight, belief in owned:
            with np.errstate(invalid="ignore"):
                step = self._stake * weight * _finite(belief - settled)
            said[row, :-1] = flows[row] if self._overdraws(own[0], step) else flows[row] + step
            said[row, -1] += 1
        if self._told is None:
            return Heard.nothing(own)
        self.owed = owed_before  # A liar's flows follow its lie, so it learns by plain averaging.
        return heard.with_messages(np.vstack([own, heard.messages[1:, :width]]))

    def _overdraws(self, belief: Array, gain: Array) -> bool:
        """Steps go by older beliefs, so together they may take more than the agent has. It then moves nothing."""
        if self._told is not None or self._learner.model.may_rule_out:  # Any log-probabilities are a belief.
            return False
        model, books = self._learner.model, self._books
        open_offers = (books["said"][:, :-1] - books["flows"])[books["said"][:, -1] > books["versions"]]
        held = belief if self.owed is None else belief + self.owed
        before = np.array([held, held + np.minimum(open_offers, 0.0).sum(axis=0) / self._stake])
        was_proper, is_proper = model.is_proper(np.array([before, before + gain / self._stake])[..., : model.size])
        return bool((was_proper & ~is_proper).any())

    def _adopt(self, row: int, their_flow: Array, version: float) -> None:
        super()._adopt(row, their_flow, version)
        if version > self._books["said"][row, -1]:
            self._books["said"][row] = np.append(-their_flow, version)

    def settle(self, neighbour: Neighbour, statement: Array) -> int:
        row = self._rows[neighbour.name]
        self._adopt(row, statement[:-1], statement[-1])
        self._books["said"][row, :-1] = self._books["flows"][row]  # An offer from before the break is out of date.
        return 0


class Shares(Ledger):
    """For a rule that gives shares away. A speaker takes back all that its listener says it never counted.

    It waits for that word, since a share that was taken back on a guess and passed on could not be repaid.
    """

    def _open_books(self, shape: tuple[int, int]) -> dict[str, Any]:
        return {"given": np.zeros(shape), "taken": np.zeros(shape)}

    def outgoing(self, told: Array, links: RoundLinks) -> Array:
        self._books["given"][[self._rows[name] for name in links.listeners]] += _finite(told)
        return told

    def incoming(self, heard: Heard, round_: int) -> Heard:
        self._books["taken"][heard.speakers - 1] += _finite(heard.messages[heard.speakers])  # Speakers come first.
        return heard

    def statement(self, neighbour: Neighbour) -> Array:
        return self._books["taken"][self._rows[neighbour.name]]

    def settle(self, neighbour: Neighbour, statement: Array) -> int:
        self._owe(self._books["given"][self._rows[neighbour.name]] - statement)
        self._books["given"][self._rows[neighbour.name]] = statement
        return 0

    def gains(self) -> Array:
        return self._books["taken"] - self._books["given"]


def open_ledger(spec: m.Spawn, neighbours: Neighbours, learner: Learner) -> Ledger | None:
    if not (spec.stake and spec.neighbours):
        return None
    kind = Shares if learner.rule.conserves == "shares" else FreeFlows if spec.timing.free else Flows
    return kind(spec, neighbours, learner)


def _finite(amounts: Array) -> Array:
    return np.where(np.isfinite(amounts), amounts, 0.0)
