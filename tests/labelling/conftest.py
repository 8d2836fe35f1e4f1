import pytest


@pytest.fixture(autouse=True)
def sitting_in_this_process(as_a_command):
    pass
