import settings

import beliefwire


class Mine(beliefwire.Rule):
    def update(self, belief, evidence, heard):
        return settings.TRUST * heard.mean() + (1 - settings.TRUST) * belief + evidence
