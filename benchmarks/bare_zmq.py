"""bare_zmq.py AGENTS ROUNDS: a blocking pyzmq loop in each process, over loopback TCP, that records nothing."""

import sys
from collections.abc import Callable
from typing import Any

import zmq
from workload import Learner, time_forked


def agent(seat: int, ports: Any, gather: Callable[[], Any], learner: Learner) -> None:
    context = zmq.Context()
    ear, left, right = (context.socket(kind) for kind in (zmq.PULL, zmq.PUSH, zmq.PUSH))
    ports[seat] = ear.bind_to_random_port("tcp://127.0.0.1")
    gather()
    for mouth, port in ((left, ports[seat - 1]), (right, ports[(seat + 1) % len(ports)])):
        mouth.immediate = 1
        mouth.connect(f"tcp://127.0.0.1:{port}")
        mouth.poll(flags=zmq.POLLOUT)
    gather()
    for _ in range(learner.rounds):
        message = learner.message()
        left.send(message)
        right.send(message)
        while not learner.step():
            learner.take(ear.recv())
    gather()


if __name__ == "__main__":
    time_forked(agent, *map(int, sys.argv[1:]))
