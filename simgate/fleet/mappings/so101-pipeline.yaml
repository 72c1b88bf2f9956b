# Maxence Chanier's SO-101 trials of two scripted pipelines (machanier/tfe-lerobot-so101, saisie_pipeline).
# Its `success` only means that the part was held after the lift.
format: 1
kind: trials
columns: {checkpoint: detecteur, success: depose_boite, stratum: position, code: mode_echec}
