"""Index expressions as a job: lines of JSON in, the same lines with shorter expressions out."""

RULE = "index.simplify"
