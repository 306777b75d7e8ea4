"""A scenario worked out in full for one replicate. Everything that can be refused is refused here."""

import inspect
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from beliefwire.agent import plugins
from beliefwire.agent.arrays import Array
from beliefwire.agent.beliefs import Belief, Finite
from beliefwire.agent.rules import RULES, Rule, find_rule
from beliefwire.coordinator.inputs.graphs import generators
from beliefwire.coordinator.inputs.graphs.building import build_network
from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.inputs.values import chosen, per_agent, spread
from beliefwire.coordinator.plan.faults import Effects, FaultResolver
from beliefwire.coordinator.plan.models import check_parameters, family_name, resolve_model, resolve_prior
from beliefwire.coordinator.scenario import Scenario, schema
from beliefwire.coordinator.scenario.fields import lower
from beliefwire.coordinator.scenario.graph import GraphFile, RandomKind
from beliefwire.coordinator.scenario.observations import Change
from beliefwire.coordinator.scenario.seed import Seed
from beliefwire.coordinator.sources.source import Demand, Source, Supplier, open_supplier
from beliefwire.coordinator.sources.truth import Truth
from beliefwire.protocol.errors import InputError, suggest
from beliefwire.protocol.messages import Model
from beliefwire.protocol.times import seconds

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
    supplier: Supplier
    truth: Truth | None = None
    source: Source | None = None  # None if the observations are on the hosts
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
        self.faults.append(effects)
        return effects

    def change_truth(self, change: Change, key: str) -> None:
        if self.truth is None:
            raise InputError(f"{key}: there is no `truth` to change.")
        values = spread(change.truth, f"{key}.truth", self.network.names, self.network.attributes, self.seed)
        check_parameters(values, self.belief.likelihood, f"{key}.truth")
        self.truth = self.truth.changed(
            change.at, values, chosen(change, key, self.network, self.seed), self.network.size
        )


def make_plan(scenario: Scenario, replicate: int | None = None, earlier: Plan | None = None) -> Plan:
    """`earlier` is another replicate's plan, whose files and fixed graph need not be read again."""
    seed, options = Seed(scenario.seed, scenario.replicate if replicate is None else replicate), scenario.observations
    if options.on_hosts and scenario.rounds is None:
        raise InputError(
            "observations.on_hosts: set `rounds`, since the coordinator cannot see how long the data lasts."
        )
    network, supplier = _network_and_supplier(scenario, seed, earlier)
    truth = None
    if options.truth is not None:
        truth = spread(options.truth, "observations.truth", network.names, network.attributes, seed)
    sample = truth if supplier.sample is None else supplier.sample
    model, belief = resolve_model(scenario.model, network, seed, sample)
    plan = Plan(
        scenario,
        seed,
        network,
        scenario.rounds or supplier.rounds or DEFAULT_ROUNDS,
        model,
        belief,
        resolve_prior(scenario.model, belief, network, seed),
        *_rule(scenario.rule),
        _ticks(scenario.timing, network, seed),
        supplier,
        notes=list(network.notes),
    )
    if truth is not None:
        plan.truth = Truth(((1, check_parameters(truth, belief.likelihood, "observations.truth")),))
    for number, change in sorted(enumerate(options.changes), key=lambda item: item[1].at):
        plan.change_truth(change, f"observations.changes.{number}")
        if change.at > plan.rounds:
            plan.notes.append(f"the change of truth at round {change.at:,} comes after the last round")
    for fault in scenario.faults:
        plan.add_fault(fault)
    biases = [bias for effects in plan.faults for bias in effects.biases]
    demand = Demand(network.names, network.left_out, plan.rounds, model, belief.likelihood, plan.truth, seed, biases)
    plan.source = supplier.source(demand, plan.notes)
    _check_pairing(plan)
    _check_expectations(plan)
    return plan


def _network_and_supplier(scenario: Scenario, seed: Seed, earlier: Plan | None) -> tuple[Network, Supplier]:
    """A graph from a file names the agents for the data. A generated one may take its names from the data."""
    graph, options, family = scenario.graph, scenario.observations, family_name(scenario.model)
    if earlier and not isinstance(graph, RandomKind):
        return earlier.network, earlier.supplier
    if isinstance(graph, GraphFile) or graph.kind == "karate":
        network = build_network(graph, seed)
        return network, open_supplier(options, family, [*network.names, *network.left_out])
    size = generators.size_of(graph)
    numbered = [str(index) for index in range(size or 0)]
    supplier = earlier.supplier if earlier else open_supplier(options, family, numbered)
    names = supplier.names
    takes_names = names and (size is None or (len(names) == size and set(names) != set(numbered)))
    return build_network(graph, seed, names if takes_names else None), supplier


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
