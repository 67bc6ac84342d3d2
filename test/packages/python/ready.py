"""Prints the milliseconds that the fixture takes before the first test."""

import time

import anillodb

started = time.perf_counter()
with anillodb.start(["schema.cql", "template.yaml"]) as node, node.isolated():
    print((time.perf_counter() - started) * 1000)
