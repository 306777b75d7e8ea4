"""Words that stand for a number in a cell of data, or for none. Files and live readings share them."""

MISSING = ("", "na", "n/a", "nan", "null", "#n/a", "<na>")
OUTCOMES = {**dict.fromkeys(("true", "yes", "y", "t"), "1"), **dict.fromkeys(("false", "no", "n", "f"), "0")}
YES_NO_FAMILIES = ("bernoulli", "binomial", "logistic")  # Only their readings may be written as those outcomes.
