"""Where files come from: a folder, or a prefix in S3."""
