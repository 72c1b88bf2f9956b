id: snagged
task: t1-walk
faults:
  foot_snag: {target: left_foot, stiffness_n_m: {uniform: [100, 600]}, onset_s: {uniform: [2, 3]}, duration_s: 0.8}
