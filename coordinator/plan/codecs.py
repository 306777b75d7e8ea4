"""From the [messages] section to a codec and its options, and whether it suits the rest of the plan."""

from typing import Any

from beliefwire.agent import plugins
from beliefwire.agent.beliefs import Finite
from beliefwire.agent.codecs import CODECS, find_codec, make_codec
from beliefwire.agent.weights import own_weights
from beliefwire.coordinator.plan.model.resolving import Points
from beliefwire.coordinator.plan.plan import Plan
from beliefwire.coordinator.scenario import schema
from beliefwire.coordinator.scenario.fields import lower
from beliefwire.protocol.errors import InputError, suggest


def resolve_codec(options: schema.Messages, points: Points, belief: Any) -> tuple[str, dict[str, Any]]:
    """The name is empty if there is no codec."""
    given = options.model_dump(exclude_none=True)
    if name := given.pop("codec", ""):
        try:
            if name in CODECS:
                raise InputError(f"for a built-in codec, set messages.{name} instead.")
            make_codec(name, given)
        except Exception as error:
            cause = error if isinstance(error, InputError) else plugins.explain(error)
            passed = f". Its constructor got the other keys of [messages]: {', '.join(given)}."
            raise InputError(f"messages.codec: {cause}{passed * bool(given and type(error) is TypeError)}") from None
        return name, given
    for key in options.model_extra or ():
        raise InputError(f"messages: unknown key {key!r}. {suggest(key, schema.Messages.model_fields)}")
    if "share" in given:
        if len(given) > 1:
            raise InputError("messages.share sends one number, and goes with neither `bits` nor `threshold`.")
        return "share", _shared(options.share, points, belief)
    if "bits" in given and not (isinstance(belief, Finite) or getattr(belief.likelihood, "has_one_scale", False)):
        raise InputError(
            "messages.bits: this belief's numbers differ in scale, so one rounding for all could move its estimate "
            "anywhere. Use messages.threshold, or give model.hypotheses or a model.grid."
        )
    return (
        ("bits" if "bits" in given else "threshold", given | {"are_logs": isinstance(belief, Finite)})
        if given
        else ("", {})
    )


def _shared(setting: Any, points: Points, belief: Any) -> dict[str, Any]:
    if not points.model.hypotheses or belief.size < 2:
        raise InputError("messages.share needs two or more model.hypotheses.")
    if lower(setting) == "likeliest" and "likeliest" not in (belief.names or ()):
        return {}
    found = belief.index_of(points.read(setting, "messages.share", may_be_unlisted=False))
    if len(found) > 1 or found[0] < 0:
        raise InputError('messages.share: give one of model.hypotheses, or "likeliest".')
    return {"hypothesis": int(found[0])}


def _is_lazy(plan: Plan) -> bool:
    network = plan.network
    return plan.rule_name != "gossip" and bool(
        own_weights(network.listeners, network.weights, network.size).min() >= 0.5
    )


def check_codec(plan: Plan) -> None:
    if not plan.codec_name:
        return
    rule, codes_changes = plan.rule, find_codec(plan.codec_name).codes_changes
    reasons = [
        (
            rule.settles or rule.needs_origins or rule.per_neighbour,
            f"{plan.rule_name!r} sends sums of evidence and not one belief, and they must arrive exactly",
        ),
        (
            rule.conserves == "shares",
            f"{plan.rule_name!r} gives shares away, so its listeners hold no copy of a belief to code against",
        ),
        (
            plan.free and codes_changes,
            "a free-running agent never resends, so its listeners' copies would drift. Use lockstep with a tick",
        ),
        (
            not isinstance(plan.belief, Finite) and not plan.belief.is_additive,
            "a neighbour's old copy would be about another state, or another point of expansion",
        ),
        (
            plan.codec_name == "bits" and plan.codec_options["bits"] == 1 and not _is_lazy(plan),
            "one bit's rounding errors grow unless each agent keeps half of the weight. Use two bits, or lazy weights",
        ),
    ]
    for applies, reason in reasons:
        if applies:
            raise InputError(f"messages: this run cannot have a codec, since {reason}.")
