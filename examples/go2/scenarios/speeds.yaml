id: speeds
task: go2-walk
parameters:
  speed_m_s: {uniform: [0.4, 1.4]}
