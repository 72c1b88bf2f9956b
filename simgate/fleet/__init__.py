"""What the fleet sends: readers, contracts, and the store of incidents and trials."""
