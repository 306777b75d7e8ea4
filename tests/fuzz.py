"""Random networks under random faults. `python tests/fuzz.py FIRST END [ENGINE]` runs a range of seeds.

Agent i observes only category i of a multinomial, so a belief's i-th coordinate is how much of i's evidence it holds.
The faults are drawn, searched and shrunk by the code of `beliefwire hunt`. With an engine named, a run goes through the
public API. Without one it drives the simulation directly, which is several times faster.
"""

import sys
import tempfile
from collections import Counter
from types import SimpleNamespace

import networkx as nx
import numpy as np
import oracle

import beliefwire
from beliefwire.coordinator.control.coordinator import Stage
from beliefwire.coordinator.control.launcher import Setup
from beliefwire.coordinator.engines.simulated import Simulation
from beliefwire.coordinator.judging.evidence import account_for_evidence, real_influence
from beliefwire.coordinator.plan.building import amend_plan, make_plan
from beliefwire.coordinator.recording.outcome import outcome_of
from beliefwire.coordinator.recording.target import Target
from beliefwire.coordinator.scenario.hunt import Hunt
from beliefwire.experiments.hunting.schedules import Schedules

RULES = ["geometric"] * 5 + ["push-sum"] * 3 + ["exact"] * 3 + ["tree", "adaptive", "linear", "minimum", "alone"]
FINITE = ("linear", "minimum")
RESTARTS = ["checkpoint", "empty"]
TOLERANCE = 1e-9


def draw(seed):
    """A network and a rule, and the bounds of the faults to try on them."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    rule, n, rounds = pick(*RULES), int(rng.integers(2, 7)), int(rng.integers(12, 26))
    free = rule != "push-sum" and rng.random() < 0.4
    directed = rule != "tree" and rng.random() < (0.5 if rule == "push-sum" else 0.2)
    graph = nx.empty_graph(n, nx.DiGraph if directed else nx.Graph)
    graph.add_edges_from(
        (i, (i + 1) % n if directed else int(rng.integers(i + 1, n))) for i in range(n - (not directed))
    )
    graph.add_edges_from((a, b) for a, b in rng.integers(n, size=(pick(0, 1, n), 2)).tolist() if a != b)
    scheme = "uniform" if directed else pick("lazy-metropolis", "metropolis", "uniform")
    patience_s = pick(0.1, 0.1, 0.3, 5.0)
    timing = {"mode": "free" if free else "lockstep"} | ({} if patience_s == 5 else {"patience": f"{patience_s}s"})
    if free or rng.random() < 0.5:
        round_s = patience_s / pick(4, 8)
        timing["tick"] = {"uniform": [f"{round_s * pick(1, 0.3)}s", f"{round_s}s"]}
    in_rounds = rng.random() < 0.35
    kinds = Hunt().kinds + ["join"] * (rng.random() < 0.5) + ["churn"] * (rng.random() < 0.5 and not in_rounds)
    bounds = Hunt(kinds=kinds, faults=pick(2, 4, 5), for_good=True, clock=not in_rounds, restart=RESTARTS[: pick(1, 2)])
    hypotheses = rng.dirichlet(np.full(n, 5.0), 3) if rule in FINITE else None
    scenario = {
        "seed": seed,
        "rounds": rounds,
        "graph": {"file": graph, "weights": scheme, "uptime": pick(1.0, 1.0, 1.0, 1.0, 0.6)},
        "model": {"family": "multinomial"} | ({} if hypotheses is None else {"hypotheses": hypotheses.tolist()}),
        "observations": {"truth": {"values": np.eye(n).tolist()}},
        "rule": {"name": "exact", "method": "tree"} if rule == "tree" else {"name": rule},
        "timing": timing,
    }
    hears = nx.to_numpy_array(graph, weight=None).T > 0
    changing = scenario["graph"]["uptime"] < 1
    stakes = np.ones(n) if rule == "push-sum" or scheme != "uniform" else 1.0 + hears.sum(axis=1)
    conserves = rule == "push-sum" or (rule == "geometric" and not directed and not (changing and scheme == "uniform"))
    return SimpleNamespace(**locals())


def run_through_api(case, engine):
    with tempfile.TemporaryDirectory() as folder:
        result = beliefwire.run(case.scenario, engine=engine, out=folder, set={"faults": case.faults})
        beliefs, key = result.beliefs, "log_probabilities" if case.rule in FINITE else "alpha"
        history = np.full((case.rounds + 1, case.n, 3 if case.rule in FINITE else case.n), np.nan)
        history[beliefs["round"], beliefs["agent"].astype(int)] = np.stack(beliefs[key]) - (key == "alpha")
        agents = list(result.summary["agents"].values())
        return SimpleNamespace(
            status=result.status,
            x=np.array([agent["belief"][key] for agent in agents], dtype=float) - (key == "alpha"),
            agents={
                key: np.array([agent.get(key) for agent in agents])
                for key in agents[0]
                if key not in ("belief", "estimate")
            },
            history=history,
            events=result.events.to_dict("records"),
            evidence=result.summary.get("evidence"),
            influence=[agent["influence"] for agent in agents] if "influence" in agents[0] else None,
        )


def run_directly(case):
    plan = case.plan = amend_plan(case.without_faults, {"faults": case.faults})
    case.simulation = simulation = Simulation(plan, Setup(shared_cores=case.seed % 2))
    simulation.launch()
    while simulation.coordinator.stage is not Stage.OVER:
        simulation.advance(1000)
        assert simulation.now_s < 60 + 150 * case.patience_s, "it does not finish"
    outcome = outcome_of(simulation.coordinator, 0.0, 0.0)
    masses = {} if outcome.holdings is None or outcome.holdings.mass is None else {"mass": outcome.holdings.mass}
    sources = outcome.holdings and outcome.holdings.sources
    influence = sources is not None and real_influence(plan, outcome, Target(plan).without_faults)
    return SimpleNamespace(
        influence=influence[0] if influence else None,
        status=outcome.status,
        x=outcome.beliefs,
        agents={key: np.array(values) for key, values in (outcome.agents | masses).items()},
        history=np.concatenate([rows.snapshots for rows in outcome.rows if rows]),
        events=[event.record() for event in outcome.events],
        evidence=account_for_evidence(plan, outcome, False),
    )


def check(seed, engine=None):
    """Returns the names of the checks that applied. A failure is shrunk, and raised with its faults in a note."""
    case, applied, errors = draw(seed), set(), {}
    plan = make_plan(beliefwire.scenario(case.scenario))

    def fails(faults):
        if repr(faults) not in errors:  # Real processes may not fail twice alike, which Hypothesis would object to.
            try:
                applied.update(check_run(SimpleNamespace(**vars(case), faults=faults, without_faults=plan), engine))
                return False
            except Exception as error:
                error.add_note(f"seed {seed}, faults {faults}")
                errors[repr(faults)] = error
        return True

    if smallest := Schedules(plan, case.bounds).search(fails, seed, tries=1):
        raise errors[repr(smallest)]
    return applied


def check_run(case, engine):
    run = run_through_api(case, engine) if engine else run_directly(case)
    assert run.status == "finished"
    living, lost = run.agents["state"] == "finished", run.agents["observations_lost"]
    observed, first = run.agents["observations"] + lost, np.ones(case.n)
    for fault in (fault for fault in case.faults if fault["kind"] == "join"):
        first[int(fault["agents"][0])] = fault["at"] if isinstance(fault["at"], int) else np.nan
    assert (run.agents["rounds"][living] == case.rounds).all(), "an agent did not finish its rounds"
    assert not (np.abs(observed + first - 1 - case.rounds) > 0)[living].any(), "an observation was skipped or repeated"
    assert case.rule in FINITE or not (run.history <= -1).any(), "a belief was not proper"
    applied = {f"{case.rule} in {'free time' if case.free else 'lockstep'}"}
    is_planned = not case.free and not any(event["event"] == "gave-up" for event in run.events)
    is_planned &= all(is_in_rounds(fault) or is_only_slow(fault) for fault in case.faults)
    if case.in_rounds and not case.free and not engine and all(fault.get("rate", 1) == 1 for fault in case.faults):
        assert is_planned or any(is_only_slow(fault) for fault in case.faults), "an outage in rounds cost a time-out"
    if case.conserves:
        applied.add(check_ledger(case, run, living, observed, is_planned))
    if run.influence is not None:
        assert np.allclose(run.influence, run.x[living].sum(axis=0) / run.x[living].sum(), rtol=0, atol=TOLERANCE)
        applied.add("influence")
    if case.rule in ("exact", "tree"):
        applied.add(check_exact(case, run, living, observed, lost))
    if is_planned and case.rule != "tree" and (not case.changing or not engine):
        applied.add(check_recursion(case, run, living))
    return applied


def is_in_rounds(fault):
    is_outage = fault["kind"] in ("partition", "crash", "pause", "join") or (fault["kind"], fault.get("rate")) == (
        "loss",
        1,
    )
    return is_outage and isinstance(fault.get("at"), int) and isinstance(fault.get("duration", 0), int)


def is_only_slow(fault):
    """Unless someone gives up, such a fault changes no number."""
    is_for_good = "duration" not in fault and fault["kind"] in ("crash", "pause")
    return not (is_in_rounds(fault) or is_for_good or fault["kind"] == "join" or fault.get("restart") == "empty")


def check_ledger(case, run, living, observed, is_planned):
    stakes, was_emptied = case.stakes / case.stakes.mean(), any(f.get("restart") == "empty" for f in case.faults)
    held = stakes[:, None] * run.x * run.agents.get("mass", np.ones(case.n))[:, None]
    scale = max(1.0, observed.sum())
    if not was_emptied and (living.all() or is_planned):
        if "mass" not in run.agents and case.rule == "push-sum":
            return "no masses"
        if living.all() or case.rule != "push-sum" or "plan" in vars(case):
            missing = stakes * observed - np.nansum(held, axis=0)
            assert np.abs(missing).max() <= TOLERANCE * scale, f"the ledger is off by {missing}"
    account = run.evidence
    assert account, "the summary has no account of the evidence"
    assert abs(account["observed"] - stakes @ observed) <= TOLERANCE * scale
    assert abs(account["held"] - held[living].sum()) <= TOLERANCE * scale, "the summary's evidence is not the beliefs'"
    assert account["unsettled"] == 0, f"links were left unsettled: {account}"
    assert (account["gone"] == 0 or not living.all()) and (account["erased"] == 0 or was_emptied)
    return "ledger" if living.all() and not was_emptied else "ledger with losses"


def check_exact(case, run, living, observed, lost):
    assert not (run.history > observed + (~living)).any(), "an observation was counted twice"
    assert (run.x[living] == run.x[living].round()).all()
    emptied = {int(name) for f in case.faults if f.get("restart") == "empty" for name in f.get("agents", range(case.n))}
    for agent in set(range(case.n)) - emptied:
        counts = run.history[:, agent] if case.rule == "exact" else run.history[:, agent].sum(axis=1, keepdims=True)
        assert (np.diff(counts[~np.isnan(counts[:, 0])], axis=0) >= 0).all(), f"agent {agent} forgot something"
    heals = living.all() and all("duration" in fault or fault["kind"] in ("join", "churn") for fault in case.faults)
    if not (case.free and heals):
        return "exact never forgets"
    assert (run.x >= observed - lost).all() if not emptied or case.rule == "exact" else True, "it did not settle"
    assert case.rule == "tree" or (run.x == run.x[0]).all(), "it did not settle"
    return "exact settles"


def check_recursion(case, run, living):
    n, rounds = case.n, case.rounds
    hears = np.tile(case.hears, (rounds, 1, 1))
    if case.changing:  # Which links are on is an input here, as the graph is.
        network = case.plan.network
        hears[:, network.listeners, network.speakers] = [case.plan.arcs_on(k + 1) for k in range(rounds)]
    cut, present, emptied = np.zeros(hears.shape, bool), np.ones((rounds, n), bool), np.zeros((rounds, n), bool)
    for fault in filter(is_in_rounds, case.faults):
        first, chosen = fault["at"] - 1, np.isin(np.arange(n), [int(name) for name in fault.get("agents", [])])
        span = slice(0, first) if fault["kind"] == "join" else slice(first, first + fault.get("duration", rounds))
        if fault["kind"] == "loss":
            speaker, listener = map(int, fault["links"][0])
            cut[span, listener, speaker] = True
            cut[span, speaker, listener] |= case.conserves and case.rule == "geometric"
        elif fault["kind"] == "partition":
            cut[span] |= chosen[:, None] != chosen
        else:
            cut[span] |= chosen[:, None] | chosen
            present[span, chosen] &= "duration" in fault
            emptied[first, chosen] |= fault.get("restart") == "empty"
    evidence = np.tile(np.log(case.hypotheses).T if case.rule in FINITE else np.eye(n), (rounds, 1, 1))
    expected = oracle.with_outages(case.rule, hears, case.scheme, evidence * present[..., None], cut, present, emptied)
    found = run.x
    if case.rule in FINITE:
        expected, found = oracle.normalised(expected), oracle.normalised(found)
    assert np.allclose(found[living], expected[living], rtol=TOLERANCE, atol=TOLERANCE), "it is not the recursion"
    return "recursion"


if __name__ == "__main__":
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:3])):
        try:
            counts.update(check(seed, *sys.argv[3:]))
        except Exception as error:
            counts["failed"] += 1
            print(seed, repr(error)[:200], *getattr(error, "__notes__", ()), flush=True)
    print(dict(sorted(counts.items())))
    sys.exit(bool(counts["failed"]))
