_target_: flowuq.placement.plan.SensorPlan
count: 10          # 0 for a model that has only observations to go by
placement: greedy  # random, qr, uncertainty, greedy, surface (round a body) or listed (`points`);
                   # moving fixes none, and tests on `count` fresh random places at each step
file: null         # a table of sensors, in place of count and placement
points: []         # for `listed`; any more that count asks for are random
add: 0             # further sensors, placed by add_by
add_by: greedy
allowed: null      # a mask file: placed sensors stay where it is non-zero
min_distance: 0    # between placed sensors, in the coordinates' units; degrees on a globe
noise_aware: false # let noise.level steer the placement, which then moves with it
history: 63        # the most past readings that a model may use
future: 0          # the most later steps that a result may use
time_stamp: false  # also tell the model the time, for runs that all start alike
probe: null        # the target of task=probe, such as {x: 3, y: 0.5}; null is the last sensor
