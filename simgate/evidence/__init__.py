"""Record each decision, so that anyone can later check what was decided and on what evidence.

A recorded decision lives in four places:

- The **ledger**, `ledger/` in git, is the source of truth. It is a chain of signed records: decisions, approvals,
  revocations, and keys that are trusted or withdrawn. Each record names its predecessors by hash, and is never changed.
- A **decision's folder**, `decisions/ID/` in git, contains the verdict, the report and the other small files. The
  decision's record lists the SHA-256 of each, so a file that was altered or removed is noticed.
- The **evidence store**, DVC's cache and remote, contains the decision's inputs: checkpoints, scenarios, settings and
  the tables of episodes and trials. The record lists these by SHA-256 too, and the store finds them by that hash.
- **MLflow** is only an index for people to browse. Anyone with access can edit it, so it is not evidence, and
  `simgate audit sync` rebuilds it from the other three. The gate reads one thing from it: the alias `production`
  names a task's baseline until that task's first approval.

Start with `recording.py`, which stores the inputs, writes the folder, signs the record and then publishes it.

The ledger:
    statements        What a record says, and how it is signed and read.
    signing           Ed25519 keys and DSSE envelopes.
    ledger            The chain of records, and which keys it trusts.
    ledger_problems   Stable waiver ids for damage to the ledger or to a decision's folder.
    aliases           Which checkpoint is cleared and which is in production, according to the records.
    bucket            The write-once copy of the ledger in S3.

Recording a decision:
    recording         The entry point.
    input_files       The workspace's files that a decision depends on, with their hashes.
    store             The evidence store.
    links, linking    The small table in each folder that `simgate audit trace` reads, and how it is built.
    publishing        Bring DVC's remote, the bucket and MLflow up to date.

MLflow:
    tracking          The connection to MLflow.
    indexing          Write the ledger's records into it.
    mlflow_runs       The tags, parameters and metrics of a record's run.
    model_versions    Checkpoints as model versions.
    mlflow_file       Direct access to the default SQLite database.

What the next decision takes from the past:
    decisions         Earlier decisions, checked against the ledger.
    adverse           Their results that still count against a candidate.
    batches           Check and restore the ingested files that they used.
    cards             What a checkpoint was trained on.
    lineup            Choose the candidate and the baseline.
    git_history       The git commit, the committed waivers, and earlier states of the workspace.

For commands and nightly runs:
    current           The incidents and the suite, built outside the pipeline.
    waiving           Write waivers.
    fetching          Download a checkpoint from S3 or MLflow.
    due, notices      Choose the checkpoints to gate tonight, and post their verdicts to a webhook.
    audit/            Show, trace, verify, reproduce, export and approve recorded decisions.
"""
