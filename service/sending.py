"""Publishing a file's rows from Python, as `askwise send` does."""

from askwise.service.operations.send import Sender, SendPlan

__all__ = ["SendPlan", "Sender"]
