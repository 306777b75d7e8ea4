"""The adaptive rule as a user would write it, for replicates.py."""

import beliefwire


class Forgetful(beliefwire.Rule):
    def send(self, belief, evidence):
        return 0.9 * belief + 0.1 * evidence

    def update(self, belief, evidence, heard):
        return heard.mean()
