# An example, and no risk assessment. Its severities and limits are our own, and none comes from a standard.
format: 1
hazards:
  - id: collision
    description: The arm strikes the table or a fixture, and throws or breaks something.
    severity: severe
    tasks: [ur3-pick-place]
    mitigations:
      - The controller stops the arm on a high force.
      - The policy is given each fixture's position.
    accept: {violations_at_most: 0.05, limits: {contacts: 0, peak_force_n: 250}}
    references: [ISO 10218-2, ISO/TS 15066]
    curves: ["command_latency.seconds=0.05:0.35"]

  - id: dropped-part
    description: The part falls while it is carried.
    severity: moderate
    tasks: [ur3-pick-place]
    mitigations:
      - The part is carried only above the table.
    accept: {violations_at_most: 0.05, limits: {drops: 0}}
    references: [ISO 10218-2]

  - id: pinch
    description: The gripper closes on a finger while someone clears a jam.
    severity: minor
    tasks: [ur3-pick-place]
    mitigations:
      - The arm is switched off before a jam is cleared.
    references: [ISO/TS 15066]
