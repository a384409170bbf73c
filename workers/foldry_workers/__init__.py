"""Takes jobs from the queue and runs the engine on each in a child process."""
