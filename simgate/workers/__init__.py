"""The processes that run episodes, on this machine or on a Ray cluster.

- `shard`: what is sent to a worker, and how its results come back.
- `worker`: the process itself, which loads the policies, builds the scene and runs the episode loop.
- `open_scenes`: the scenes that a worker keeps open as it goes from task to task.
- `slots`: a worker slot, which is a core or a GPU on which workers take turns.
- `pool`: keeps each worker slot busy, and notices a worker that dies or hangs.
- `backlog`: the shards that wait for a worker slot, and what becomes of a shard whose worker died.
- `cluster` and `node`: the two ends of a worker slot on a Ray cluster.
- `node_interpreter`: how a node comes by the interpreter in which a task runs.
- `remote_server`: both ends of a policy server's replica on a Ray cluster.
- `remote_actor` and `node_folder`: what those share, which is calling an actor and sending it files.
- `describe_plugins`: a process that imports the workspace's plug-ins as a worker would.
"""
