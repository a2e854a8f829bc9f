# Sensors to the whole field.
_target_: flowuq.datamodules.tasks.Field
modes: null                        # fix the POD rank, and report the coefficients too
time_stamp: ${sensors.time_stamp}
