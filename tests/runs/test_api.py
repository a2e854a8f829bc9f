"""`flowuq.fit` takes Python objects as they are, and ignores nothing that it is given."""

import numpy as np
import pytest

import flowuq


def test_a_model_object_gives_what_its_name_and_overrides_give(make_flow, sensor_table):
    flow, readings = make_flow(60), np.full((2, 3), 10.2)
    model = flowuq.make_model("gappy_pod", rank=1)
    by_object = flowuq.fit(flow, sensor_table, model=model).predict(readings)
    by_name, other = (
        flowuq.fit(flow, sensor_table, model="gappy_pod", overrides=[f"model.rank={rank}"])
        for rank in (1, 3)
    )
    assert by_object.equals(by_name.predict(readings))
    assert not by_object.equals(other.predict(readings))


def test_a_nested_setting_leaves_the_other_defaults():
    changed = flowuq.make_model("auto", kernel={"rank": 7}).kernel
    assert changed == flowuq.make_model("gp", rank=7)


def test_numpy_numbers_are_numbers_and_overrides_win(make_flow):
    keywords = {"model": "gappy_pod", "noise": np.float32(0.5), "seed": np.int64(1)}
    model = flowuq.fit(make_flow(60), np.int64(2), **keywords)
    np.testing.assert_allclose(model.noise_std, [0.5, 0.5], rtol=1e-6)
    model = flowuq.fit(make_flow(60), 2, **keywords, overrides=["sensors.count=3"])
    assert len(model.sensor_names) == 3


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"model": "gp,pnn"}, "no model=gp,pnn"),
        ({"model": object()}, "instance of Model"),
        ({"seed": "${noise.level}"}, "valid integer"),
        ({"overrides": ["dataset.mask=mask.nc"]}, "no effect"),
        ({"overrides": ["split.test=20"]}, "no effect"),
        ({"model": object(), "overrides": ["model.rank=2"]}, "is an object"),
    ],
)
def test_what_cannot_take_effect_is_refused(make_flow, keywords, message):
    with pytest.raises(flowuq.FlowUQError, match=message):
        flowuq.fit(make_flow(60), **keywords)
