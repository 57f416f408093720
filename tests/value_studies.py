"""A study that is a value. Its functions are local, so a worker gets them whole, as it does a notebook's."""

import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim, Criterion
from caseback.maths.intervals import Estimate
from caseback.studies.study import Analysis, Study


def scoring(name="scores", capture=None, **fields):
    def scores(model, setup):
        return xr.Dataset({"score": ("item", model.score(["It is", "Today it is"], "Monday").values)})

    def analyse(setup):
        mean = float(setup.captures[name].score.mean())
        around = (mean - 0.1, mean + 0.1)
        return Analysis({name: Measurement({"mean": Estimate(mean, around, around)}, n=20)})

    claim = Claim(
        statement="Monday is not certain.",
        evidence="descriptive",
        criteria={"mean": Criterion(statistic="mean log-probability", below=0)},
        depth="none",
        unit="prompts",
    )
    return Study(name, {name: claim}, capture or scores, analyse, **fields)
