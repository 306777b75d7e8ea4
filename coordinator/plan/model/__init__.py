"""From the [model] section to each agent's likelihood, prior and law of motion."""
