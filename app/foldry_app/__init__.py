"""The HTTP API. It stores and queues models, and never parses or runs one."""
