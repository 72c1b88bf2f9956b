"""The statistics, as pure functions over counts and arrays. docs/methods.md says what each assumes.

Bounds on which a verdict rests:

- `binomial`: exact bounds on a rate at a count fixed beforehand (Clopper-Pearson), and McNemar's exact test.
- `betting`: bounds on a rate or a mean that are valid at any stopping time.
- `sessions`: bounds on a rate from trials that are correlated within a session (beta-binomial).
- `assisted`: real trials tightened by paired simulated episodes (prediction-powered inference).
- `answers`: whether two sets of noisy answers come from one model (permutation tests, Fisher's method).

How well the simulator predicts the hardware:

- `correlation`: Pearson, Spearman, Kendall and the mean maximum rank violation.
- `within_tasks`: the correlation over a family's checkpoints and tasks together, and its bound.
- `uncertainty`: intervals on the sim-to-real gap and on the rank violation.

Rare events, whose estimates can hold a checkpoint and cannot ship one:

- `importance`: bounds on a rate from weighted samples (Fay and Feuer), and the weights' effective count.
- `mixtures`: the mixtures of normals that are sampled from, and their fit.
- `directions`: the few directions along which a measure rises (max-affine regression).
- `screening`: picking the promising points of a large pool, without bias.

Planning and exploring:

- `partial_pooling`: the likely true rates of a family's cells, from a few trials of each.
- `design`: how many episodes a test needs.
- `crossing`: the level of a fault at which a success rate falls below a threshold.
- `means`: Student's interval on a paired difference.
- `signals`: robust measures of the sampled signals in a robot's log.
"""
