"""Import the results of a simulator that simgate does not run."""
