"""Scenarios that load a real service. The tests run them briefly, and `./run load` at full size."""
