"""From a scenario to its plan. Everything that can be refused is refused here."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from beliefwire.agent.arrays import Array
from beliefwire.agent.codecs import find_codec
from beliefwire.agent.rules import find_rule
from beliefwire.coordinator.inputs.graphs import generators
from beliefwire.coordinator.inputs.graphs.building import build_network
from beliefwire.coordinator.inputs.network import Network
from beliefwire.coordinator.inputs.parameter_table import ParameterTable
from beliefwire.coordinator.inputs.timeline import Timeline
from beliefwire.coordinator.inputs.values import as_text, chosen, per_agent
from beliefwire.coordinator.plan.codecs import check_codec, resolve_codec
from beliefwire.coordinator.plan.cuts import planned_cuts
from beliefwire.coordinator.plan.exact import settle_exact
from beliefwire.coordinator.plan.faults import FaultResolver, check_joins
from beliefwire.coordinator.plan.model.hypotheses import (
    hypothesis_names,
    read_parameter_table,
    symbols_of,
    with_columns_for,
)
from beliefwire.coordinator.plan.model.motion import path_of
from beliefwire.coordinator.plan.model.resolving import (
    Points,
    family_name,
    resolve_model,
    resolve_prior,
)
from beliefwire.coordinator.plan.plan import ENDLESS, LIVE_TICK, Plan
from beliefwire.coordinator.plan.rules import check_pairing, resolve_rule, stakes_for
from beliefwire.coordinator.plan.schedule import plan_open_recording, plan_recording
from beliefwire.coordinator.plan.spreading import rounds_until_settled
from beliefwire.coordinator.plan.traces import check_traces
from beliefwire.coordinator.scenario import Scenario, schema
from beliefwire.coordinator.scenario.graph import BlockModel, GraphFile, RandomKind
from beliefwire.coordinator.scenario.loading import load_scenario
from beliefwire.coordinator.scenario.observations import Observations, TruthFile
from beliefwire.coordinator.scenario.seed import Seed, WatchedSeed
from beliefwire.coordinator.sources.source import Demand, Supplier, open_supplier
from beliefwire.coordinator.sources.truth import Truth
from beliefwire.protocol.errors import InputError
from beliefwire.protocol.times import seconds

DEFAULT_ROUNDS = 100
DEFAULT_FREE_TICK = "10ms"


def make_plan(scenario: Scenario, replicate: int | None = None, earlier: Plan | None = None) -> Plan:
    """`earlier` is a plan with the same files, which need not be read again."""
    if scenario.observations.on_hosts and not isinstance(scenario.rounds, int):  # Only its input can end such a run.
        scenario = scenario.model_copy(
            update={"observations": scenario.observations.model_copy(update={"follow": True})}
        )
    plan = _make_plan(scenario, replicate, earlier, ENDLESS if scenario.rounds == "forever" else scenario.rounds)
    if scenario.rounds is None and plan.supplier.rounds and plan.rule.settles and not plan.free:
        # The added rounds may reach a later outage, which then calls for more.
        while (rounds := rounds_until_settled(plan, plan.supplier.rounds)) > plan.rounds:
            plan = _make_plan(scenario, replicate, plan, rounds)
    return plan


def _make_plan(scenario: Scenario, replicate: int | None, earlier: Plan | None, rounds: int | None) -> Plan:
    seed = WatchedSeed(scenario.seed, scenario.replicate if replicate is None else replicate)
    options = scenario.observations
    family = family_name(scenario.model)
    table = earlier.parameter_table if earlier else read_parameter_table(scenario.model, family)
    names = hypothesis_names(scenario.model, family, table)
    network, supplier = _network_and_supplier(scenario, seed, earlier, table, names)
    last_contact = 0 if network.contacts is None else int(network.contacts.rounds.max(initial=0))
    rounds = rounds or (ENDLESS if supplier.is_live else max(supplier.rounds or 0, last_contact) or DEFAULT_ROUNDS)
    is_open, notes = supplier.is_live or rounds == ENDLESS, list(network.notes)
    if is_open and scenario.replicates > 1:
        raise InputError("replicates: a live or endless run is a single one.")
    free, ticks_s = scenario.timing.mode == "free", _ticks(scenario.timing, network, seed, is_open, supplier.is_live)
    if supplier.is_live:
        supplier.timeline = Timeline("plain numbers", float(ticks_s[0]), np.ones(1))
    notes += table.notes if table else []
    rule_name, rule_options, rule_columns = resolve_rule(scenario.rule, network, seed)
    rule = find_rule(rule_name)
    model, belief = resolve_model(scenario.model, network, seed, supplier, table, rule.settles)
    prior = resolve_prior(scenario.model, model, belief, network, seed)
    points = Points(model, belief.likelihood, network, seed)
    stakes = stakes_for(rule, network, scenario.graph.uptime < 1 or network.contacts is not None, belief)
    codec_name, codec_options = resolve_codec(scenario.messages, points, belief)
    stakes = stakes if not codec_name or find_codec(codec_name).codes_changes else None
    truth = _truth(options, points, network, seed)
    if path := path_of(options, belief, truth, rounds, supplier.timeline):
        truth = None
    notes += [
        f"the change of truth at round {c.at:,} comes after the last round" for c in options.changes if c.at > rounds
    ]
    resolver = FaultResolver(network, belief, points, seed, rounds, ticks_s, free)
    faults = tuple(resolver.resolve(number, fault) for number, fault in enumerate(scenario.faults))
    check_joins(faults, network)
    biases = [bias for fault in faults for bias in fault.biases]
    quiet = earlier.quiet_rounds if earlier else 0
    demand = Demand(
        network.names, network.left_out, rounds - quiet, model, belief.likelihood, truth, seed, biases, quiet, path
    )
    source = supplier.source(demand, notes)
    for number, fault in enumerate(faults):
        if any(
            source is None or supplier.is_live or (bias.truth is not None and not source.is_drawn)
            for bias in fault.biases
        ):
            raise InputError(f"faults.{number}: these observations are recorded, and cannot be biased so.")
    plan = Plan(
        _scenario=scenario,
        seed=Seed(*seed),
        chances=frozenset(seed.purposes | ({"graph"} if _is_redrawn(scenario) else set())),
        picks=seed.picks,
        replicates=range(scenario.replicate, scenario.replicate + scenario.replicates),
        rounds=rounds,
        quiet_rounds=quiet,
        is_open=is_open,
        is_endless=scenario.rounds == "forever",
        network=network,
        uptime=scenario.graph.uptime,
        communities=_communities(network, options.truth),
        block_model=(scenario.graph.sizes, scenario.graph.p) if isinstance(scenario.graph, BlockModel) else None,
        model=model,
        parameter_table=table,
        belief=belief,
        prior=prior,
        rule_name=rule_name,
        rule_options=rule_options,
        rule_columns=rule_columns,
        codec_name=codec_name,
        codec_options=codec_options,
        free=free,
        ticks_s=ticks_s,
        patience_s=seconds(scenario.timing.patience),
        over_tcp=scenario.timing.transport == "tcp",
        supplier=supplier,
        source=source,
        truth=truth,
        path=path,
        faults=faults,
        cuts={} if free else planned_cuts(network, faults, both_ways=stakes is not None and rule.conserves == "mean"),
        stakes=stakes,
        recording=plan_open_recording(scenario.record, ticks_s)
        if is_open
        else plan_recording(scenario.record, rounds, network.size * belief.size, scenario.replicates, ticks_s),
        trace_limit_bytes=ceil(scenario.record.trace_limit_mib * 2**20) * scenario.record.trace,
        theory=scenario.theory.model_dump(),
        expectations=scenario.expect.model_dump(exclude_none=True),
        notes=notes,
    )
    plan = settle_exact(plan, is_private=options.on_hosts)
    check_pairing(plan)
    check_codec(plan)
    notes += check_traces(plan)
    if belief.is_expanded and not (belief.motion or plan.rule.keeps_evidence):
        notes.append("this rule cannot take evidence back, so each reading is expanded only once, which is less exact")
    _check_expectations(plan)
    return plan


def plan_replicate(plan: Plan, replicate: int) -> Plan:
    if replicate == plan.seed.replicate:
        return plan
    own = make_plan(plan._scenario, replicate, plan)
    return replace(own, recording=plan.recording) if own.rounds == plan.rounds else own


def network_of_replicate(plan: Plan, replicate: int) -> Network:
    seed = Seed(plan.seed.seed, replicate)
    return _network_and_supplier(plan._scenario, seed, plan, plan.parameter_table, plan.model.names)[0]


def amend_plan(plan: Plan, changes: Mapping[str, Any]) -> Plan:
    """The plan with some dotted keys of its scenario changed. They must not be those of the graph or of a file."""
    return make_plan(load_scenario(plan._scenario, changes, keeps_code=True), plan.seed.replicate, plan)


def _truth(options: Observations, points: Points, network: Network, seed: Seed) -> Truth | None:
    if isinstance(options.truth, TruthFile) and options.changes:
        raise InputError("observations.changes has no meaning beside a truth from a file.")
    is_given = options.truth is not None and not isinstance(options.truth, TruthFile)
    truth = Truth(((1, points.read(options.truth, "observations.truth")),)) if is_given else None
    for number, change in sorted(enumerate(options.changes), key=lambda item: item[1].at):
        key = f"observations.changes.{number}"
        if truth is None:
            raise InputError(f"{key}: there is no `truth` to change.")
        values = points.read(change.truth, f"{key}.truth")
        truth = truth.changed(change.at, values, chosen(change, key, network, seed), network.size)
    return truth


def _communities(network: Network, truth: Any) -> Any:
    """Each agent's community: the attribute `community`, or the one that the truth is mapped from, or None."""
    mapped = truth.get("attribute") if isinstance(truth, dict) and "map" in truth else None
    name = "community" if "community" in network.attributes else mapped if isinstance(mapped, str) else None
    return np.array([as_text(cell) for cell in network.attributes[name]]) if name in network.attributes else None


def _is_redrawn(scenario: Scenario) -> bool:
    return isinstance(scenario.graph, RandomKind) and scenario.graph.redraw


def _network_and_supplier(
    scenario: Scenario, seed: Seed, earlier: Plan | None, table: ParameterTable | None, hypotheses: list[str] | None
) -> tuple[Network, Supplier]:
    """A graph from a file names the agents. A generated one may take its names from the data or the parameters."""
    graph, family = scenario.graph, family_name(scenario.model)
    options = with_columns_for(scenario.observations, family, hypotheses)
    symbols = symbols_of(scenario.model, family, table) or ()
    if earlier and (earlier.seed == seed or not _is_redrawn(scenario)):
        return earlier.network, earlier.supplier
    seed = seed if _is_redrawn(scenario) else Seed(seed.seed, 0)
    if isinstance(graph, GraphFile) or graph.kind == "karate":
        network = build_network(graph, seed)
        supplier = open_supplier(options, family, [*network.names, *network.left_out], symbols)
        return supplier.line_up(network), supplier
    size = generators.size_of(graph)
    numbered = [str(index) for index in range(size or 0)]
    supplier = earlier.supplier if earlier else open_supplier(options, family, numbered, symbols)
    names = supplier.names or (table.agents if table else None)
    takes_names = names and (size is None or (len(names) == size and set(names) != set(numbered)))
    return build_network(graph, seed, names if takes_names else None), supplier


def _ticks(options: schema.Timing, network: Network, seed: Seed, is_open: bool, is_live: bool) -> Array:
    free = options.mode == "free"
    usual = LIVE_TICK if is_live else DEFAULT_FREE_TICK if free or is_open else "0s"
    ticks_s = per_agent(usual if options.tick is None else options.tick, "timing.tick", network, seed, is_time=True)
    if (is_open and ticks_s.min() < 1e-3) or (is_live and np.ptp(ticks_s)):
        raise InputError(
            "timing.tick: a live or endless run needs 1ms or more, and a live one the same for all agents."
        )
    if free and ticks_s.min() < 1e-5:
        raise InputError("timing.tick: a free-running agent needs a tick of 10us or more.")
    if seconds(options.patience) < 0.01:
        raise InputError("timing.patience: it must be 10ms or more.")
    return ticks_s


def _check_expectations(plan: Plan) -> None:
    expected, has_target = plan.expectations, bool(plan.truth or plan.path or plan.source)
    for name in sorted(expected.keys() & {"share_right", "error_probability"}):
        if not (plan.model.hypotheses and has_target):
            raise InputError(f"expect.{name} needs model.hypotheses, and a truth or data to judge by.")
    if (expected.keys() & {"error", "coverage"} and not has_target) or ("width" in expected and not plan.source):
        raise InputError(
            "expect: with the observations on the hosts there is no centralised posterior to compare with."
        )
    for name in sorted(expected.keys() & {"track_error", "calibration"} if not plan.path else ()):
        raise InputError(f"expect.{name} needs a truth that moves: one that is drawn under model.motion, or a file.")
    if "width" in expected and plan.model.names:
        raise InputError("expect.width: named hypotheses have no standard deviation.")
    for name, bound in expected.items():
        if not bound:
            raise InputError(f"expect.{name}: give `min`, `max` or both.")
        if bound.get("min", -np.inf) > bound.get("max", np.inf):
            raise InputError(f"expect.{name}: `min` is above `max`.")
