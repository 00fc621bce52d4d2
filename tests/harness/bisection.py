"""Exact answers for the example `bisection`."""

import numpy as np
from scipy import special


def entropy(chance):
    return special.entr(chance) + special.entr(1 - chance)


# What one answer of the bisection can carry, and does when the query is the median.
CAPACITY = entropy(0.5) - entropy(0.9)


class BisectionPosterior:
    """The exact posterior, whose density is constant between queries."""

    def __init__(self):
        self.edges, self.density = np.array([0.0, 1.0]), np.ones(1)

    def mass(self):
        return self.density * np.diff(self.edges)

    def expected_information(self, query):
        below = np.interp(query, self.edges, np.cumsum([0, *self.mass()]))
        return entropy(0.1 + 0.8 * below) - entropy(0.9)

    def observe(self, query, above):
        at = max(np.searchsorted(self.edges, query), 1)
        self.edges = np.insert(self.edges, at, query)
        self.density = np.insert(self.density, at - 1, self.density[at - 1])
        self.density[at:] *= 9 if above else 1 / 9
        self.density /= self.mass().sum()

    def moments(self):
        middle = (self.edges[1:] + self.edges[:-1]) / 2
        mean = self.mass() @ middle
        return mean, np.sqrt(self.mass() @ ((middle - mean) ** 2 + np.diff(self.edges) ** 2 / 12))
