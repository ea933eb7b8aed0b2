"""Contract tests for models, to run with pytest. Subclass one under a name that begins with Test, and give a fixture.

class TestMine(ExactModelContract):
    @pytest.fixture
    def model(self):
        return Mine(states=3, vocabulary=small_vocabulary())
"""

from chordnet.testing.progressions import ExactModelContract, ProgressionModelContract, small_vocabulary
from chordnet.testing.recognisers import RecogniserContract

__all__ = ["ExactModelContract", "ProgressionModelContract", "RecogniserContract", "small_vocabulary"]
