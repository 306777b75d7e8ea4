"""From the [rule] section to the rule and its options, and whether it suits the rest of the plan."""

import inspect
from typing import Any

from pydantic import TypeAdapter, ValidationError

from beliefwire.agent import plugins
from beliefwire.agent.beliefs import Finite
from beliefwire.agent.rules import RULES, find_rule
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.scenario import schema
from beliefwire.coordinator.scenario.fields import lower
from beliefwire.protocol.errors import InputError, suggest


def resolve_rule(options: schema.Rule) -> tuple[str, dict[str, Any]]:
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


def check_pairing(plan: Plan) -> None:
    rule, network, mode = plan.rule, plan.network, "free" if plan.free else "lockstep"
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
            mode not in rule.modes,
            f"does not hold up in {mode} timing. Set timing.mode to {' or '.join(rule.modes)}",
        ),
        (
            rule.needs_common_prior and (plan.prior != plan.prior[0]).any(),
            "needs the same model.prior at every agent, or else there is no one posterior to agree on",
        ),
    ]
    for applies, reason in reasons:
        if applies:
            raise InputError(f"rule.name: {plan.rule_name!r} {reason}.")
