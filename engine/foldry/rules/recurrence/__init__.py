"""A GRU, LSTM or RNN that is written step by step becomes one operator.

`reading` turns nodes into a `polynomial` of gates, `steps` recognizes a cell's equations in it, and
`cell` works out the operator's weights. `unrolled` and `loops` are the rules that chain the steps.
"""
