kind: batched
entry: bench_batched.py:Bench
