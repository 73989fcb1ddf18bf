import runpy

from tests.conftest import ROOT


def test_the_first_trial_tells_the_story_of_the_docs():
    trial = runpy.run_path(str(ROOT / "examples" / "fraud.py"))["trial"]
    costs = {name: cost for _, name, _, _, cost in trial(0)}
    assert min(costs, key=costs.get) == "no rebalancing"
    assert costs["balanced sample, corrected"] < costs["flag nothing"] < costs["balanced sample, uncorrected"]
