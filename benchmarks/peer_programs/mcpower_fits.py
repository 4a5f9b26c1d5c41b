"""Prints MCPower's CPU seconds for one replication. The design comes as JSON."""

import json
import sys
import time

import mcpower

given = json.loads(sys.argv[1])
model = mcpower.MCPower(given["formula"], family=given["family"])
model.set_variable_type("x=binary").set_effects(given["effects"])
for name, settings in given["clusters"].items():
    model.set_cluster(name, **settings)
if given["family"] == "logit":
    model.set_baseline_probability(0.46)
if given["family"] == "poisson":
    model.set_baseline_rate(3)
for count in (2, given["count"]):
    start = time.process_time()
    model.find_power(given["rows"], n_sims=count, verbose=False, progress_callback=False)
print((time.process_time() - start) / count)
