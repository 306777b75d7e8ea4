"""The sentences of a verdict that say what went wrong on the way."""

from collections.abc import Iterator

from beliefwire.coordinator.judging.phrases import agents_named, count, duration, percent
from beliefwire.coordinator.judging.reading import COMPLETE, Summary


def troubles(summary: Summary) -> Iterator[str]:
    for sentences in (_agents, _links, _evidence, _influence, _messages, _faults):
        yield from sentences(summary)
    if bad := summary.get("bad_lines"):
        yield f"{count(bad, 'bad line')} {'was' if bad == 1 else 'were'} skipped. The readings' .bad file has them."
    if summary.get("timing", {}).get("overloaded"):
        late = duration(summary["timing"]["timer_lateness_mean_s"])
        yield f"The machine was overloaded: timers ran {late} late on average, which is no fault of the network."


def _agents(summary: Summary) -> Iterator[str]:
    agents = summary["agents"]
    for state, wording in (("crashed", "Down for good, as planned"), ("lost", "Lost, which nobody planned")):
        if names := [name for name, agent in agents.items() if agent["state"] == state]:
            yield f"{wording}: {agents_named(names)}."
    for kind, names in summary.get("left_out", {}).items():
        yield f"Left out of these figures as {kind}: {agents_named(names)}."
    if restarts := sum(agent["restarts"] for agent in agents.values()):
        lost = summary["observations_lost"]
        outcome = f"made agents forget {count(lost, 'observation')} of their own" if lost else "lost no observation"
        yield f"{count(restarts, 'restart')} {outcome}."
    if summary["status"] == "degraded" and "lost" not in summary["states"]:
        yield "Some agents died unplanned, and came back."


def _links(summary: Summary) -> Iterator[str]:
    if not (links := summary.get("links")):
        return
    if links["give_ups"]:
        times, names = count(links["give_ups"], "time"), agents_named(links["given_up_on"])
        yield f"Neighbours gave up on {names} after a silence, {times} in all, and did rounds without those links."
    if links["cut_off_at_end"]:
        yield f"Still cut off from the others at the end: {agents_named(links['cut_off_at_end'])}."
    elif down := links["down_at_end"]:
        yield f"{count(down, 'link')} between living agents {'was' if down == 1 else 'were'} still down at the end."


def _evidence(summary: Summary) -> Iterator[str]:
    if not (account := summary.get("evidence")):
        return
    observed = count(account["observed"], "observation")
    if lacking := account.get("agents_lacking_some"):
        held = " to ".join(f"{held:,}" for held in sorted({account["least_held"], account["most_held"]}))
        yield f"{count(lacking, 'agent')} had not heard all of the {observed} by the end: each holds {held}."
    if "held" not in account or not (summary["faults"] or summary.get("links") or account["unsettled"]):
        return
    wordings = {"gone": "went with dead agents", "erased": "was erased by restarts", "unsettled": "is unaccounted for"}
    if rest := [f"{account[key]:,.6g} {wording}" for key, wording in wordings.items() if account[key]]:
        yield f"Of the evidence of {observed}, the network holds {account['held']:,.6g}; {' and '.join(rest)}."
    else:
        yield f"The network holds the evidence of all {observed}."


def _influence(summary: Summary) -> Iterator[str]:
    if (shift := summary.get("largest_shift")) and abs(shift["influence"] - shift["planned"]) > 0.05 * shift["planned"]:
        had, planned = percent(shift["influence"], 1), percent(shift["planned"], 1)
        yield (
            f"Influence shifted most for agent {shift['agent']}: its evidence makes up {had} of the final beliefs, "
            f"where the graph's weights give it {planned}."
        )


def _messages(summary: Summary) -> Iterator[str]:
    if messages := summary.get("messages"):
        loss, delay = messages["loss"], messages["delay_s"]
        if messages.get("codec"):
            yield f"They sent {messages['bytes']:,} bytes of payload, and {messages['wire_bytes']:,} with all overhead."
        if loss["injected"]:
            yield f"Message loss: {percent(loss['measured'], 1)} measured, {percent(loss['injected'], 1)} injected."
        if delay["injected"]:
            yield f"Message delay: {duration(delay['measured'])} measured, {duration(delay['injected'])} injected."
        if messages["rejected"]:
            yield f"{messages['rejected']:,} malformed or stale messages were dropped."


def _faults(summary: Summary) -> Iterator[str]:
    faults = summary.get("faults", []) if summary["status"] in COMPLETE else []
    for index, fault in enumerate(faults):
        name = f"Fault {index} ({fault['kind']})"
        if fault.get("idle"):
            yield f"{name} touches nothing, and so never took effect."
        elif not fault["happened"]:
            yield f"{name} {'reached only some of its agents' if 'began_s' in fault else 'never took effect'} in time."
        elif fault.get("open_at_end"):
            yield f"{name} had not ended when the run did."
        elif fault.get("has_no_bar"):
            yield f"{name} began before any round was recorded, so there is nothing to measure its recovery against."
        elif fault.get("recovery_s", 0) is None:
            yield f"The network had not recovered from fault {index} ({fault['kind']}) by the end."
    if (recovery_s := summary.get("metrics", {}).get("recovery")) is not None:
        rounds = count(summary["metrics"]["recovery_rounds"], "round")
        yield f"Recovery took at most {duration(recovery_s)}, or {rounds}, from a fault's end until the agents agreed."
