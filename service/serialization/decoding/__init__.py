"""Reading a topic that was not written for askwise."""
