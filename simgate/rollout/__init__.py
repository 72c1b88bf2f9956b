"""Run episodes, and return them as a table. Start reading at `runner.roll_out`.

An episode takes this path:

1. `runtime` finds what all of a task's episodes share: the engine, the versions and the cell's rules.
2. `runner` takes `EpisodeRequest`s, each for some episodes of one scenario and one checkpoint. It makes a `Draw`, a
   seed with its fault values, for each. A checkpoint and a draw are an `Episode`.
3. `keys` hashes the episode and its runtime into a key. If `store` has an outcome for that key, nothing is run.
4. `dispatch` cuts the other episodes into `Shard`s of `QueuedEpisode`s, and hands those to `simgate.workers`, on this
   machine or on a Ray cluster. It retries an episode that ends in an error.
5. In a worker, `loop` runs the episode in a slot of a `BatchedEnv`, under its faults and the monitors. It ends with an
   `Outcome`, or an `EpisodeError`.
6. `runner` saves the outcome in `store`, and its trace in `trajectories` if that is worth keeping. It returns a row for
   each requested episode, with the columns that `table` declares.

The other modules are beside that path:

- `behaviour`: the declared versions of the parts of simgate that affect an episode.
- `lanes`: runs many tasks side by side, each on workers of its own.
- `imported`: the episodes of a simulator that simgate does not run.
- `replay`: finds a stored episode, and changes its faults to run it again.
- `failure_modes`: tells whether an episode failed in the same way as an incident.
- `flat_table`: exports episodes for a team's own analysis.
- `randomisation`: the file of draws that `simgate.training` reads.
"""
