"""A team's own task as a batch of environments. All of this runs in a worker."""
