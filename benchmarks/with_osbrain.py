"""with_osbrain.py AGENTS ROUNDS tcp|ipc: an osBrain agent in each process, with its fastest serialiser."""

import multiprocessing
import os
import sys
import time

os.environ.update(PYRO_HOST="127.0.0.1", PYRO_NS_BCHOST="127.0.0.1")  # or it listens on every interface

import osbrain
from workload import Learner, tell

multiprocessing.set_start_method("fork", force=True)
FINISHES, FINISHED = os.pipe()


class RingAgent(osbrain.Agent):
    def prepare(self, seat: int, rounds: int, transport: str) -> object:
        self.learner, self.started = Learner(seat, rounds), False
        return self.bind("PULL", handler="hear", serializer="raw", transport=transport)

    def begin(self) -> None:
        if not self.started:
            self.started = True
            self.speak()

    def speak(self) -> None:
        message = self.learner.message()
        self.send("left", message)
        self.send("right", message)

    def hear(self, message: bytes) -> None:
        self.begin()
        self.learner.take(bytes(message))
        while self.learner.step():
            os.write(FINISHED, b".") if self.learner.round == self.learner.rounds else self.speak()


def main(count: int, rounds: int, transport: str) -> None:
    launched_s = time.monotonic()
    registry = osbrain.run_nameserver()
    try:
        agents = [osbrain.run_agent(f"agent{seat}", registry.addr(), base=RingAgent) for seat in range(count)]
        addresses = [agent.prepare(seat, rounds, transport) for seat, agent in enumerate(agents)]
        for seat, agent in enumerate(agents):
            agent.connect(addresses[seat - 1], alias="left")
            agent.connect(addresses[(seat + 1) % count], alias="right")
        began_s = time.monotonic()
        agents[0].begin()  # each of the others begins when it first hears
        for _ in agents:
            os.read(FINISHES, 1)
        tell(began_s - launched_s, time.monotonic() - began_s)
    finally:
        registry.shutdown(timeout=120)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
