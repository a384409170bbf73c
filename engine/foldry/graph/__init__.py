"""Reading a graph: its operators, their parameters, and what is known about its values."""
