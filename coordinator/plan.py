"""A scenario worked out in full for one replicate. Everything that can be refused is refused here."""

import inspect
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import FAMILIES, Belief, Finite
from beliefwire.agent.rules import RULES, Rule, find_rule
from beliefwire.coordinator import generators
from beliefwire.coordinator.faults import Effects, FaultResolver
from beliefwire.coordinator.graphs import build_network
from beliefwire.coordinator.models import check_parameters, family_name, resolve_model, resolve_prior
from beliefwire.coordinator.network import Network
from beliefwire.coordinator.observations import Drawn, Source, Truth
from beliefwire.coordinator.randomness import Seed
from beliefwire.coordinator.scenario import Scenario, schema
from beliefwire.coordinator.scenario.fields import lower
from beliefwire.coordinator.scenario.values import chosen, per_agent, spread
from beliefwire.protocol.errors import InputError, suggest
from beliefwire.protocol.messages import Model
from beliefwire.protocol.times import seconds

if TYPE_CHECKING:
    from beliefwire.coordinator.inputs.readings import Readings

DEFAULT_ROUNDS = 100
DEFAULT_FREE_TICK = "10ms"


@dataclass
class Plan:
    scenario: Scenario
    seed: Seed
    network: Network
    rounds: int
    model: Model
    belief: Belief
    prior: Array  # a row for each agent, or one for all
    rule_name: str
    rule_options: dict[str, Any]
    ticks_s: Array
    truth: Truth | None = None
    source: Source | None = None  # None if the observations are on the hosts
    readings: "Readings | None" = None
    faults: list[Effects] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def rule(self) -> type[Rule]:
        return find_rule(self.rule_name)

    @property
    def free(self) -> bool:
        return self.scenario.timing.mode == "free"

    @cached_property
    def link_keys(self) -> Any:
        """One random key for each link, shared by the two arcs of an undirected one."""
        network = self.network
        ends = np.array([network.speakers, network.listeners])
        links = np.unique(
            [network.size, 1] @ (ends if network.directed else np.sort(ends, axis=0)), return_inverse=True
        )[1]
        return self.seed.generator("links").integers(0, 2**63, len(links), dtype=np.uint64)[links]

    @property
    def code(self) -> list[str]:
        """The references to users' own code."""
        names = self.rule_name, self.model.family, self.model.options.get("draw", "")
        return [name for name in names if plugins.split_file(name) or plugins.is_in_memory(name)]

    @property
    def code_files(self) -> list[Path]:
        """The users' files that agents need. Observations are drawn by the coordinator alone."""
        return [place[0] for name in (self.rule_name, self.model.family) if (place := plugins.split_file(name))]

    def add_fault(self, fault: Any) -> Effects:
        resolver = FaultResolver(self.network, self.belief, self.seed, self.rounds, self.ticks_s)
        effects = resolver.resolve(len(self.faults), fault)
        for bias in effects.biases:
            if self.source is None or (bias.truth is not None and not isinstance(self.source, Drawn)):
                raise InputError(
                    f"faults.{len(self.faults)}: these observations are recorded, and cannot be biased so."
                )
            self.source.biases.append(bias)
        self.faults.append(effects)
        return effects

    def change_truth(self, change: schema.Change, key: str) -> None:
        if self.truth is None:
            raise InputError(f"{key}: there is no `truth` to change.")
        values = spread(change.truth, f"{key}.truth", self.network.names, self.network.attributes, self.seed)
        check_parameters(values, self.belief.likelihood, f"{key}.truth")
        self.truth.change(change.at, values, chosen(change, key, self.network, self.seed), self.network.size)


def make_plan(scenario: Scenario, replicate: int | None = None, earlier: Plan | None = None) -> Plan:
    """`earlier` is another replicate's plan, whose files and fixed graph need not be read again."""
    seed, options = Seed(scenario.seed, scenario.replicate if replicate is None else replicate), scenario.observations
    if options.truth is None and options.file is None and not options.on_hosts:
        raise InputError("observations: give a `truth` to draw from, or a `file` to replay.")
    if options.on_hosts and (options.file is not None or scenario.rounds is None):
        raise InputError(
            "observations.on_hosts: set `rounds`, and name each file on its host's command line, not here."
        )
    network, readings = _network_and_readings(scenario, seed, earlier)
    truth = None
    if options.truth is not None:
        truth = spread(options.truth, "observations.truth", network.names, network.attributes, seed)
    sample = readings.values[:10_000] if readings else truth
    if sample is None and options.value and len(options.value) > 1:
        sample = np.zeros((1, len(options.value)))
    model, belief = resolve_model(scenario.model, network, seed, sample)
    plan = Plan(
        scenario,
        seed,
        network,
        scenario.rounds or (readings.length if readings else DEFAULT_ROUNDS),
        model,
        belief,
        resolve_prior(scenario.model, belief, network, seed),
        *_rule(scenario.rule),
        _ticks(scenario.timing, network, seed),
        readings=readings,
        notes=list(network.notes),
    )
    if truth is not None:
        plan.truth = Truth(check_parameters(truth, belief.likelihood, "observations.truth"))
    for number, change in sorted(enumerate(options.changes), key=lambda item: item[1].at):
        plan.change_truth(change, f"observations.changes.{number}")
        if change.at > plan.rounds:
            plan.notes.append(f"the change of truth at round {change.at:,} comes after the last round")
    if readings:
        from beliefwire.coordinator.replay import replay

        plan.source = replay(readings, network.names, network.left_out, model, plan.rounds, options, plan.notes)
    elif plan.truth and not options.on_hosts:
        plan.source = Drawn(network.size, plan.rounds, belief.likelihood, plan.truth, seed)
        if model.family not in FAMILIES and not getattr(belief.likelihood, "sampler", None):
            raise InputError('model.draw: to draw observations, name a function as "file.py:draw".')
    for fault in scenario.faults:
        plan.add_fault(fault)
    _check_pairing(plan)
    _check_expectations(plan)
    return plan


def _network_and_readings(scenario: Scenario, seed: Seed, earlier: Plan | None) -> tuple[Network, "Readings | None"]:
    graph, options = scenario.graph, scenario.observations
    if earlier and graph.kind not in generators.RANDOM_KINDS:
        return earlier.network, earlier.readings
    if options.file is None:
        return build_network(graph, seed), None
    from beliefwire.coordinator.inputs.readings import read_readings  # it brings in pandas

    family = family_name(scenario.model)
    if graph.kind in (None, "karate"):
        network = build_network(graph, seed)
        return network, read_readings(options, [*network.names, *network.left_out], family)
    size = generators.size_of(graph)
    numbered = [str(index) for index in range(size or 0)]
    readings = earlier.readings if earlier and earlier.readings else read_readings(options, numbered, family)
    names = readings.names or [str(index) for index in range(readings.streams)]
    takes_names = size is None or (len(names) == size and set(names) != set(numbered))
    return build_network(graph, seed, names if takes_names else None), readings


def _rule(options: schema.Rule) -> tuple[str, dict[str, Any]]:
    name = lower(options.name) if lower(options.name) in RULES else options.name
    try:
        kind = find_rule(name)
    except InputError as error:
        raise InputError(f"rule.name: {error}") from None
    parameters = inspect.signature(kind).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    settings = {key: p.default for key, p in parameters.items() if isinstance(p.default, int | float | str)}
    for key, value in (options.model_extra or {}).items():
        key = key if key in parameters else lower(key)
        if key not in parameters and not takes_any:
            hint = suggest(key, ["name", *parameters]) if parameters else ""
            raise InputError(f"rule: unknown key {key!r} for the rule {name!r}. {hint}".strip())
        expected = parameters[key].annotation if key in parameters else None
        try:
            settings[key] = TypeAdapter(expected).validate_python(value) if expected in (bool, int, float) else value
        except ValidationError as error:
            raise InputError(f"rule.{key}: {error.errors()[0]['msg'].replace('Input', 'it')}, not {value!r}") from None
    try:
        kind(**settings)
    except Exception as error:
        raise InputError(f"rule: {error if name in RULES else plugins.explain(error)}") from None
    return name, settings


def _ticks(options: schema.Timing, network: Network, seed: Seed) -> Array:
    free = options.mode == "free"
    tick = options.tick if options.tick is not None else DEFAULT_FREE_TICK if free else "0s"
    ticks_s = per_agent(tick, "timing.tick", network, seed, is_time=True)
    if free and ticks_s.min() < 1e-5:
        raise InputError("timing.tick: a free-running agent needs a tick of 10us or more.")
    if seconds(options.patience) < 0.01:
        raise InputError("timing.patience: it must be 10ms or more.")
    return ticks_s


def _check_pairing(plan: Plan) -> None:
    rule, network = plan.rule, plan.network
    reasons = [
        (
            rule.beliefs == "finite" and not isinstance(plan.belief, Finite),
            "leaves the conjugate families, so it needs model.hypotheses or model.grid",
        ),
        (
            rule.graphs == "undirected" and network.directed,
            "needs an undirected graph, where each link carries messages both ways. Set graph.directed = false",
        ),
        (
            rule.graphs == "strongly connected" and network.directed and not network.strongly_connected,
            "needs a strongly connected graph, and here some agent's belief cannot reach all the others",
        ),
        (
            plan.scenario.timing.mode not in rule.modes,
            f"does not hold up in {plan.scenario.timing.mode} timing. Set timing.mode to {' or '.join(rule.modes)}",
        ),
        (
            rule.needs_common_prior and (plan.prior != plan.prior[0]).any(),
            "needs the same model.prior at every agent, or else there is no one posterior to agree on",
        ),
    ]
    for applies, reason in reasons:
        if applies:
            raise InputError(f"rule.name: {plan.rule_name!r} {reason}.")


def _check_expectations(plan: Plan) -> None:
    expect = plan.scenario.expect
    if expect.share_right and not (plan.model.hypotheses and (plan.truth or plan.source)):
        raise InputError("expect.share_right needs model.hypotheses, and a truth or data to judge by.")
    if ((expect.error or expect.coverage) and not (plan.truth or plan.source)) or (expect.width and not plan.source):
        raise InputError(
            "expect: with the observations on the hosts there is no centralised posterior to compare with."
        )
    for name, bound in expect:
        if bound is not None and bound.min is None and bound.max is None:
            raise InputError(f"expect.{name}: give `min`, `max` or both.")
        if bound is not None and None not in (bound.min, bound.max) and bound.min > bound.max:
            raise InputError(f"expect.{name}: `min` is above `max`.")
