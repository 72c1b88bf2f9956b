# An example, and no risk assessment. Its severities and limits are our own, and none comes from a standard.
format: 1
hazards:
  - id: person-struck
    description: The robot runs into a person in the aisle.
    severity: severe
    tasks: [aisle-crossing]
    mitigations:
      - The controller yields to what its scanner sees.
    accept: {violations_at_most: 0.05, limits: {person_force_n: 1, speed_near_person_m_s: 0.25}}
    references: [ISO 3691-4]
    curves: ["observation_latency@ranges.seconds=0.05:1"]

  - id: lost-load
    description: The load slides off.
    severity: moderate
    tasks: [aisle-crossing]
    mitigations:
      - The controller brakes gently.
    accept: {limits: {drops: 0}}
    references: [ISO 3691-4]
