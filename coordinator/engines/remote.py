"""Hosts on other machines: who has joined, which agents each has, and who takes over from one that died."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from hashlib import blake2b
from pathlib import Path
from time import monotonic

import numpy as np
import zmq
from zmq.utils import z85

from beliefwire import __version__
from beliefwire.agent.process import trace
from beliefwire.agent.user_code import digests
from beliefwire.coordinator.control import inputs
from beliefwire.coordinator.control.coordinator import Coordinator, Stage, Stalled
from beliefwire.coordinator.engines import journal
from beliefwire.coordinator.engines.host_server import HostConnection, HostServer
from beliefwire.coordinator.engines.hosts import Hosts, Notify
from beliefwire.coordinator.engines.journal import Journal
from beliefwire.coordinator.engines.placement import place
from beliefwire.coordinator.engines.watcher import Watcher
from beliefwire.coordinator.plan.model.resolving import model_for_agents
from beliefwire.coordinator.plan.plan import LIVE_TICK, Plan
from beliefwire.protocol import hosts as h
from beliefwire.protocol import messages as m
from beliefwire.protocol.errors import InputError, RunError, some
from beliefwire.protocol.times import seconds

VACANT_S = 3.0  # without an answer, after which a newcomer may take a host's place
SPARE_S = 15.0  # how long a newcomer is kept waiting for that
LOST_S = 10.0


class RemoteHosts(Hosts):
    is_remote = True

    def __init__(
        self, plan: Plan, server: HostServer, count: int, wait_s: float, kept: Journal, secret: bytes, folder: Path
    ) -> None:
        """`secret` is the coordinator's key, and `folder` the run directory."""
        self._plan, self._server, self._count, self._wait_s, self._journal = plan, server, count, wait_s, kept
        self._hellos: dict[HostConnection, h.Hello] = {}
        self._newcomers: dict[HostConnection, float] = {}  # since when
        self._seats: dict[int, HostConnection] = {}
        self._shares: dict[int, list[str]] = {}
        self._seat_of: dict[str, int] = {}
        self._commands: dict[int, list[m.Command]] = {}  # all that each seat's host has been given
        self._lost: set[HostConnection] = set()
        self._closed: set[HostConnection] = set()  # those that have been told to take no more readings
        self._failure, self._is_replaying = "", False
        self._traces, self._trace_failure = folder / trace.FOLDER, ""
        # A successor must have the same keys, and so they follow from the coordinator's own and not from chance.
        nonce = kept.header["nonce"]
        self.run = int.from_bytes(nonce[:4]) >> 1
        secrets = (
            z85.encode(blake2b(nonce + name.encode(), key=secret, digest_size=32).digest())
            for name in plan.network.names
        )
        self.keys = [(zmq.curve_public(own), own) for own in secrets]

    def clock(self) -> float:
        return self._journal.clock()

    def note(self, news: inputs.Input, clock_s: float) -> None:
        self._journal.add(journal.Told(clock_s, news))

    def replay(self) -> Iterator[tuple[inputs.Input, float]]:
        self._is_replaying = True
        for entry in self._journal.entries() if self._journal.is_resumed else ():
            if isinstance(entry, journal.Told):
                yield entry.news, entry.clock_s
                continue
            host = self._server.adopt(entry.session)
            if isinstance(entry, journal.Greeted):
                self._hellos[host], self._newcomers[host] = entry.hello, monotonic()
            elif isinstance(entry, journal.Received):
                host.channel.received, host.address = entry.count, entry.address
            else:
                self._seat(host, entry.seat, entry.agents)
        self._is_replaying = False

    @asynccontextmanager
    async def open(self, notify: Notify, watcher: Watcher) -> AsyncIterator[None]:
        self._notify, self._tell = notify, watcher.tell
        if not self._journal.is_resumed:
            table, live = self._plan.as_table(), self._plan.is_live and self._plan.source
            self._journal.begin(self._count, {"observations": table["observations"]} if live else {})
        self._server.start(self._deliver, self._journal.commit, watcher.tell)
        try:
            if self._seats:
                self._take_over()
            else:
                await self._gather(watcher)
            yield
        except Stalled as error:
            hosts = some(sorted({repr(self._name(self._seats[self._seat_of[name]])) for name in error.agents}))
            raise RunError(f"{error} (on the host {hosts})") from None
        finally:
            for host in self._hellos:
                self._server.post(host, h.Goodbye(""))
            await self._server.stop()

    def _take_over(self) -> None:
        """Nobody knows which commands reached their hosts, so all are repeated."""
        self._tell(f"Taking the run over, and listening on port {self._server.port}.")
        self._lost, self._newcomers = set(self._seats.values()), dict.fromkeys(self._newcomers, monotonic())
        for seat, host in self._seats.items():
            self._welcome(host, seat)
            for number, command in enumerate(self._commands[seat]):
                self._server.post(host, h.Numbered(number, command))

    def send(self, command: m.Command) -> None:
        message: h.HostMessage
        if isinstance(command, m.Observations):  # A successor does not repeat these, but answers the open requests.
            seat, message = self._seat_of[command.agent], command
        else:
            given = self._commands[seat := self._seat_of[command.agent]]
            message = h.Numbered(len(given), command)
            given.append(command)
        if not self._is_replaying:
            self._server.post(self._seats[seat], message)

    def locate(self, sender: str, receiver: m.Listening) -> str:
        seat = self._seat_of[receiver.agent]
        if seat == self._seat_of[sender] and not self._plan.over_tcp:
            return receiver.local_address
        return f"tcp://{self._address(self._seats[seat])}:{receiver.port}"

    def tend(self, core: Coordinator) -> None:
        if self._trace_failure:
            raise RunError(self._trace_failure)
        if self._failure and core.stage is Stage.LAUNCHING:
            raise RunError(self._failure)
        self._server.is_probing = bool(self._newcomers)
        for seat, host in self._seats.items():
            if host.reconnected:
                host.reconnected = False
                self._notify(inputs.Reconnected(self._name(host), self._shares[seat]))
            if host.quiet_s > LOST_S and host not in self._lost:
                self._lost.add(host)
                self._tell(f"The host {self._name(host)!r} is lost: nothing has come from it for {LOST_S:g} s.")
            elif host.can_hear and host in self._lost:
                self._lost.remove(host)
                self._tell(f"The host {self._name(host)!r} is back.")
            if core.ending.is_stopping and host not in self._closed:
                self._closed.add(host)
                self._server.post(host, h.CloseInput())
        for host, since_s in list(self._newcomers.items()):
            if (
                host.can_hear
                and host.unanswered_s < 1
                and (vacant := self._vacancy_for(self._hellos[host])) is not None
            ):
                old = self._seats[vacant]
                self._server.post(old, h.Goodbye("another host took its place while it was unreachable."))
                self._tell(
                    f"The host {self._name(old)!r} was lost, and a new one, {self._name(host)!r}, has its agents."
                )
                self._seat(host, vacant, self._shares[vacant])
                self._notify(inputs.Replaced(self._name(host), self._shares[vacant]))
            elif monotonic() > since_s + SPARE_S:
                self._refuse(host, self._why_no_seat())

    def _name(self, host: HostConnection) -> str:
        return self._hellos[host].name

    def _address(self, host: HostConnection) -> str:
        return self._hellos[host].advertise or host.address

    def _deliver(self, host: HostConnection, messages: list[h.HostMessage]) -> None:
        self._journal.add(journal.Received(host.channel.session, host.channel.received, host.address))
        share = self._shares[self._seat_of[next(iter(host.agents))]] if host.agents else []
        for message in messages:
            if isinstance(message, m.Notice) and message.agent in host.agents:
                self._notify(message)
            elif isinstance(message, h.Idle) and share and message.rounds >= 0:
                others = set(message.others)
                self._notify(inputs.StillIdle([name for name in share if name not in others], message.rounds))
            elif isinstance(message, h.InputState) and share:
                self._notify(inputs.InputNews(share, message.last_round, message.bad_lines))
            elif isinstance(message, h.TracePiece) and message.agent in host.agents and self._plan.trace_limit_bytes:
                self._keep(message)
            elif isinstance(message, h.Hello) and host not in self._hellos:
                self._hellos[host], self._newcomers[host] = message, monotonic()
                if refusal := self._objection(message):
                    self._refuse(host, refusal)
                else:
                    self._journal.add(journal.Greeted(host.channel.session, message))
            elif isinstance(message, h.Goodbye) and share:
                self._failure = f"the host {self._name(host)!r} cannot run its agents; {message.refusal}"

    def _keep(self, piece: h.TracePiece) -> None:
        try:
            with open(trace.create(trace.trace_path(self._traces, piece.agent, piece.incarnation)), "ab") as file:
                file.write(piece.data)
        except OSError as error:
            self._trace_failure = f"cannot write a trace in {self._traces}: {error.strerror}"

    def _objection(self, hello: h.Hello) -> str:
        if hello.release != __version__:
            return f"it runs version {hello.release}, and the coordinator {__version__}. Install the same on both."
        if hello.place is not None and hello.place >= self._count:
            return f"its --index is {hello.place}, and the run has {self._count} host(s), counted from 0."
        if hello.has_observations != (self._plan.source is None):
            return "--observations and the scenario's observations.on_hosts go together: use both or neither."
        if hello.has_observations and self._plan.is_live and not hello.is_live:
            return "the run has no set `rounds`, so it needs live readings. Add --follow, or set `rounds` for a file."
        try:
            for name in hello.agents:
                self._plan.network.index_of(name, "--agent")
        except InputError as error:
            return str(error)
        return ""

    def _refuse(self, host: HostConnection, reason: str) -> None:
        self._tell(f"Refused the host {self._hellos[host].name!r}: {reason}")
        self._newcomers.pop(host, None)
        host.agents = set()
        self._server.post(host, h.Goodbye(reason))

    async def _gather(self, watcher: Watcher) -> None:
        until_s, said = monotonic() + self._wait_s, ""
        while len(here := self._waiting_hosts()) < self._count:
            status = self._who_has_joined([self._hellos[host] for host in here])
            if status != said:
                self._tell(f"Listening on port {self._server.port}. {(said := status)}.")
            watcher.interrupted |= watcher.is_stopping
            if watcher.interrupted:
                return
            if monotonic() > until_s:
                raise RunError(f"after {self._wait_s:g} s, only {status}")
            await asyncio.sleep(0.05)
        self._newcomers = dict.fromkeys(self._newcomers, monotonic())
        self._assign(here[: self._count])

    def _waiting_hosts(self) -> list[HostConnection]:
        """Of two that ask for the same place, the later has replaced the earlier."""
        answering = [
            (host, self._hellos[host]) for host in self._newcomers if host.can_hear and host.unanswered_s < VACANT_S
        ]
        return list({host if hello.place is None else hello.place: host for host, hello in answering}.values())

    def _who_has_joined(self, hellos: list[h.Hello]) -> str:
        status = f"{len(hellos)} of {self._count} host(s) have joined"
        if not hellos:
            return status
        status += f" ({some(hello.name for hello in hellos)})"
        if all(hello.place is not None for hello in hellos):
            places = {hello.place for hello in hellos}
            status += f"; missing: index {some(index for index in range(self._count) if index not in places)}"
        elif all(hello.agents for hello in hellos):
            claimed = {name for hello in hellos for name in hello.agents}
            status += f"; missing: agent(s) {some(name for name in self._plan.network.names if name not in claimed)}"
        return status

    def _assign(self, hosts: list[HostConnection]) -> None:
        network = self._plan.network
        hosts.sort(
            key=lambda host: (self._hellos[host].place is None, self._hellos[host].place, self._hellos[host].name)
        )
        claims = [[network.index_of(name, "") for name in self._hellos[host].agents] for host in hosts]
        times_claimed = np.bincount([agent for claim in claims for agent in claim], minlength=network.size)
        free, open_seats = np.flatnonzero(times_claimed == 0), claims.count([])
        if times_claimed.max() > 1:
            raise RunError(f"agent {network.names[times_claimed.argmax()]!r} is named by --agent more than once")
        if len(free) and not open_seats:
            raise RunError(
                f"every host names its agents, and none names {some(network.names[agent] for agent in free)}"
            )
        nearby = [self._address(host).startswith("127.") for host in hosts]
        if any(nearby) and not all(nearby):
            name = self._hellos[hosts[nearby.index(True)]].name
            raise RunError(
                f"the host {name!r} joined over loopback, where the others cannot reach it. Give it --advertise"
            )
        shares = iter(place(network, free, open_seats) if open_seats else [])
        for seat, (host, claim) in enumerate(zip(hosts, claims, strict=True)):
            self._seat(host, seat, [network.names[agent] for agent in claim] or next(shares))
        self._tell(f"All {self._count} host(s) have joined.")

    def _seat(self, host: HostConnection, seat: int, share: list[str]) -> None:
        del self._newcomers[host]
        if seat in self._seats:
            self._seats[seat].agents = set()
        self._seats[seat], self._shares[seat], self._commands[seat] = host, share, []
        self._seat_of |= dict.fromkeys(share, seat)
        host.agents, host.reconnected = set(share), False
        if not self._is_replaying:
            self._journal.add(journal.Seated(host.channel.session, seat, share))
            self._welcome(host, seat)

    def _welcome(self, host: HostConnection, seat: int) -> None:
        plan, share = self._plan, self._shares[seat]
        welcome = h.Welcome(
            agents=share,
            run=self.run,
            rounds=plan.rounds,
            model=model_for_agents(plan.model, [plan.network.index_of(name, "") for name in share]),
            code={path: digests(files) for path, files in plan.code.items()},
            keeps_traces=bool(plan.trace_limit_bytes),
            observations=plan.supplier.options.model_dump(exclude_none=True, exclude={"truth", "changes", "file"})
            if plan.source is None
            else {},
            tick_s=float(plan.ticks_s.max()) or seconds(LIVE_TICK),
            is_live=plan.is_live,
            is_endless=plan.is_endless,
        )
        self._server.post(host, welcome)

    def _silent_seats(self) -> list[int]:
        return [seat for seat, host in self._seats.items() if host.unanswered_s >= VACANT_S or host.quiet_s > LOST_S]

    def _vacancy_for(self, hello: h.Hello) -> int | None:
        """The seat of a silent host that has all that this one asks for, and by preference had the same name."""
        earlier = {seat: self._hellos[self._seats[seat]] for seat in self._silent_seats()}
        fitting = [
            seat
            for seat, old in earlier.items()
            if hello.place in (None, seat if old.place is None else old.place)
            and (
                not hello.agents
                or {self._plan.network.index_of(name, "") for name in hello.agents}
                == {self._plan.network.index_of(name, "") for name in self._shares[seat]}
            )
        ]
        return min(fitting, key=lambda seat: earlier[seat].name != hello.name, default=None)

    def _why_no_seat(self) -> str:
        silent = [f"index {seat} (agents {some(self._shares[seat], 3)})" for seat in self._silent_seats()]
        if silent:
            return f"its --index or --agent fits no lost host. The run lacks {some(silent)}."
        return f"the run has its {self._count} host(s) already, and all of them answer."
