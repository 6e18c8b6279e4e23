"""A pytest plugin that leaves out repeats which emulation makes too dear.

A test that starts weakened services of its own runs only as the user with a delegated cgroup,
which is how the systemd unit runs the service.
"""


def is_dear_repeat(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    starts_weakened = "without" in item.fixturenames or item.name.startswith("test_without_")
    return starts_weakened and parameters.get("options", "delegated") != "delegated"


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if is_dear_repeat(item)])
    items[:] = [item for item in items if not is_dear_repeat(item)]
