# Maxence Chanier's SO-101 trials of a learned policy (machanier/tfe-lerobot-so101, saisie_imitation).
format: 1
kind: trials
columns: {stratum: position, code: mode_echec}
codes:
  I1: unclassified  # No approach.
  I2: missed_grasp  # Misaligned.
  I3: missed_grasp  # Closed on nothing.
  I4: grip_loss     # Dropped in transit.
  I5: misplacement
  I6: sensor_frozen
  I7: unclassified  # Erratic.
  I8: grip_loss     # Ejected on closing.
