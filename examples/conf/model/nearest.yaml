_target_: burgers.Nearest
count: 4
