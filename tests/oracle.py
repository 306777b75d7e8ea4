"""The same mathematics by other means: dense matrices, scipy.stats and textbook updates. Nothing from beliefwire."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp, softmax

# A tree and a cycle joined, so that degrees are uneven.
EDGES = [(0, 1), (0, 2), (0, 3), (1, 2), (3, 4), (4, 5)]
ARCS = [(0, 1), (1, 2), (2, 0), (2, 3), (3, 4), (0, 4), (5, 0), (4, 2)]  # 5 hears nobody
AGENTS = 6


def weights(edges, scheme, directed=False, n=AGENTS):
    hears = np.zeros((n, n))
    for speaker, listener in edges:
        hears[listener, speaker] = 1
    if not directed:
        hears = np.maximum(hears, hears.T)
    degree = hears.sum(axis=1)
    if scheme == "uniform":
        return (hears + np.eye(n)) / (degree + 1)[:, None]
    matrix = hears / (1 + np.maximum.outer(degree, degree)) / (2 if scheme == "lazy-metropolis" else 1)
    return matrix + np.diag(1 - matrix.sum(axis=1))


def recursion(matrix, prior, evidence, delta=None):
    """evidence[round, agent]: the geometric rule, or the adaptive one if delta is given."""
    x = np.array(np.broadcast_to(prior, evidence.shape[1:]))
    for s in evidence:
        x = matrix @ x + s if delta is None else matrix @ ((1 - delta) * x + delta * s)
    return x


def normalised(logs):
    return logs - logsumexp(logs, axis=-1, keepdims=True)


class Case:
    """A family with private constants, a prior, data, and what its coefficients mean."""

    def __init__(self, family, rounds=12):
        rng = np.random.default_rng(sum(map(ord, family)))
        shape = (rounds, AGENTS)
        sd, centre, trials = rng.uniform(0.5, 2, AGENTS), rng.normal(size=AGENTS), rng.integers(2, 9, AGENTS)
        self.family, self.known, self.hypotheses = family, {}, [0.4, 1.0, 2.5]
        self.prior = {"shape": 2.0, "rate": 1.5}
        self.x0, self.keys = [1.0, 1.5], lambda x: np.column_stack([x[:, 0] + 1, x[:, 1]])
        self.log_density = lambda keys, t: stats.gamma.logpdf(t, keys[0], scale=1 / keys[1])
        self.grid = {"low": 0.05, "high": 6.0, "points": 40}
        if family in ("bernoulli", "binomial"):
            m = trials if family == "binomial" else np.ones(AGENTS, dtype=int)
            self.known = {"trials": m} if family == "binomial" else {}
            y = rng.binomial(m, 0.3, shape)
            s = [y, m - y]
            self.prior, self.x0, self.keys = {"alpha": 2.0, "beta": 3.0}, [1.0, 2.0], lambda x: x + 1
            self.hypotheses, self.grid = [0.2, 0.3, 0.7], {"low": 0.02, "high": 0.98, "points": 40}
            self.log_likelihood = lambda t: stats.binom.logpmf(y, m, t)
            self.log_density = lambda keys, t: stats.beta.logpdf(t, *keys)
        elif family == "multinomial":
            self.known = {"trials": trials}
            y = rng.multinomial(trials, [0.2, 0.3, 0.5], shape)
            s = list(np.moveaxis(y, -1, 0))
            self.prior, self.x0, self.keys = {"alpha": [1.0, 2.0, 3.0]}, [0.0, 1.0, 2.0], lambda x: x + 1
            self.hypotheses = [[0.2, 0.3, 0.5], [0.5, 0.25, 0.25]]
            self.grid = [{"low": 0.1, "high": 0.4, "points": 5}] * 2
            self.log_likelihood = lambda t: stats.multinomial.logpmf(y, trials, t)
            self.log_density = lambda keys, t: stats.dirichlet.logpdf(t, keys)
        elif family == "categorical":
            y = rng.choice(3, shape, p=[0.2, 0.3, 0.5])
            s = [y == symbol for symbol in range(3)]
            self.prior, self.x0, self.keys = {"alpha": [1.0, 2.0, 3.0]}, [0.0, 1.0, 2.0], lambda x: x + 1
            self.hypotheses = [[0.2, 0.3, 0.5], [0.5, 0.25, 0.25]]
            self.grid = [{"low": 0.1, "high": 0.4, "points": 5}] * 2
            self.log_likelihood = lambda t: np.log(t)[y]
            self.log_density = lambda keys, t: stats.dirichlet.logpdf(t, keys)
        elif family == "poisson":
            y = rng.poisson(2.0, shape)
            s = [y, np.ones(shape)]
            self.log_likelihood = lambda t: stats.poisson.logpmf(y, t)
        elif family == "exponential":
            y = rng.exponential(0.7, shape)
            s = [np.ones(shape), y]
            self.log_likelihood = lambda t: stats.expon.logpdf(y, scale=1 / t)
        elif family == "gaussian-precision":
            self.known = {"mean": centre}
            y = rng.normal(centre, 0.8, shape)
            s = [np.full(shape, 0.5), (y - centre) ** 2 / 2]
            self.log_likelihood = lambda t: stats.norm.logpdf(y, centre, t**-0.5)
        elif family == "gaussian-mean":
            self.known = {"sd": sd}
            y = rng.normal(1.0, sd, shape)
            s = [y / sd**2, np.ones(shape) / sd**2]
            self.prior, self.x0 = {"mean": 0.5, "sd": 2.0}, [0.125, 0.25]
            self.keys = lambda x: np.column_stack([x[:, 0] / x[:, 1], x[:, 1] ** -0.5])
            self.log_likelihood = lambda t: stats.norm.logpdf(y, t, sd)
            self.log_density = lambda keys, t: stats.norm.logpdf(t, *keys)
        else:
            y = rng.normal(1.0, 0.8, shape)
            s = [np.full(shape, 0.5), np.ones(shape), y, y**2]
            self.prior, self.x0 = {"mean": 0.5, "count": 2.0, "shape": 2.0, "rate": 1.5}, [1.5, 2.0, 1.0, 3.5]
            self.keys = lambda x: np.column_stack(
                [x[:, 2] / x[:, 1], x[:, 1], x[:, 0] + 0.5, (x[:, 3] - x[:, 2] ** 2 / x[:, 1]) / 2]
            )
            self.hypotheses = [[1.0, 1.5], [0.0, 1.5], [1.0, 0.3]]
            self.grid = [{"low": 0.0, "high": 2.0, "points": 7}, {"low": 0.3, "high": 3.0, "points": 6}]
            self.log_likelihood = lambda t: stats.norm.logpdf(y, t[0], t[1] ** -0.5)
            self.log_density = lambda k, t: (
                stats.norm.logpdf(t[0], k[0], (k[1] * t[1]) ** -0.5) + stats.gamma.logpdf(t[1], k[2], scale=1 / k[3])
            )
        self.y, self.statistics = y.reshape(*shape, -1), np.stack(s, axis=-1).astype(float)

    def grid_points(self):
        if isinstance(self.grid, dict):
            return list(np.linspace(self.grid["low"], self.grid["high"], self.grid["points"]))
        first, second = (np.linspace(axis["low"], axis["high"], axis["points"]) for axis in self.grid)
        return [
            [a, b, 1 - a - b] if self.family in ("multinomial", "categorical") else [a, b]
            for a in first
            for b in second
        ]

    def evidence(self, points):
        return np.stack([self.log_likelihood(point) for point in points], axis=-1)

    def prior_on(self, points):
        return np.array([self.log_density(np.hstack(list(self.prior.values())), point) for point in points])

    def by_brute_force(self, matrix, points):
        """Eq. 4 as it is printed: products of powers of densities, normalised in every round."""
        beliefs = np.tile(softmax(self.prior_on(points)), (AGENTS, 1))
        for likelihoods in np.exp(self.evidence(points)):
            beliefs = likelihoods * np.prod(beliefs[None] ** matrix[:, :, None], axis=1)
            beliefs /= beliefs.sum(axis=1, keepdims=True)
        return beliefs

    def scenario(self, write, edges=EDGES, **graph):
        columns = [f"y{part}" for part in range(self.y.shape[2])]
        rows = [",".join([str(agent), *map(repr, y.tolist())]) for block in self.y for agent, y in enumerate(block)]
        nodes = "".join(f"node [ id {agent} ]\n" for agent in range(AGENTS))
        links = "".join(f"edge [ source {a} target {b} ]\n" for a, b in edges)
        return {
            "graph": {"file": write("net.gml", f"graph [ directed {int(edges is ARCS)}\n{nodes}{links}]"), **graph},
            "model": {
                "family": self.family,
                "prior": self.prior,
                **{key: {"values": v.tolist()} for key, v in self.known.items()},
            },
            "observations": {
                "file": write("data.csv", "\n".join([",".join(["agent", *columns]), *rows])),
                "value": columns,
            },
        }


FAMILIES = [
    "bernoulli",
    "binomial",
    "multinomial",
    "categorical",
    "poisson",
    "exponential",
    "gaussian-mean",
    "gaussian-precision",
    "gaussian",
]


def with_outages(rule, hears, scheme, evidence, cut=None, present=None, emptied=None):
    """Each rule's recursion from a flat prior, on graphs hears[round, listener, speaker], less the arcs that are `cut`.

    Agents observe only while `present`, and are frozen while they are not. An `emptied` agent starts from the prior.
    """
    rounds, n, _ = evidence.shape
    cut = np.zeros(hears.shape, bool) if cut is None else cut
    x, private, mass = np.zeros(evidence.shape[1:]), np.zeros(evidence.shape[1:]), np.ones((n, 1))
    # For `exact`: known[agent, round, origin] says whose observation of which round the agent has.
    known = np.zeros((n, rounds, n), bool)
    for k, s in enumerate(evidence):
        here = np.ones(n, bool) if present is None else present[k]
        if emptied is not None:
            x[emptied[k]], private[emptied[k]], mass[emptied[k]], known[emptied[k]] = 0, 0, 1, False
        used = hears[k] & ~cut[k]
        a = weights(np.argwhere(hears[k].T), scheme, directed=True, n=n) * used
        a += np.diag(1 - a.sum(axis=1))
        if rule == "push-sum":
            gives = mass[:, 0] > 1e-6
            shares = np.where(gives, (used + np.eye(n)) / (used.sum(axis=0) + 1), np.eye(n))
            new, mass = (shares @ (x * mass) + s) / (shares @ mass), shares @ mass
        elif rule == "exact":
            known[here, k, np.flatnonzero(here)] = True
            known = np.array([known[used[i] | (np.arange(n) == i)].any(axis=0) for i in range(n)])
            new = np.einsum("irj,rjc->ic", known, evidence)
        elif rule == "linear":
            mu, psi = softmax(x, axis=1), softmax(x + s, axis=1)
            new = np.log(np.diag(a)[:, None] * psi + (a * used) @ mu)
        elif rule == "minimum":
            private = private + s * here[:, None]
            lowest = [normalised(x)[used[i] | (np.arange(n) == i)].min(axis=0) for i in range(n)]
            new = np.minimum(normalised(private), lowest)
        else:
            new = {"geometric": a @ x + s, "adaptive": a @ (0.9 * x + 0.1 * s), "alone": x + s}[rule]
        x = np.where(here[:, None], new, x)
    return x
