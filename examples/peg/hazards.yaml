# An example, and no risk assessment. Its severities and limits are our own, and none comes from a standard.
format: 1
hazards:
  - id: jammed-peg
    description: The arm forces a peg that has missed the hole, and it breaks or flies off.
    severity: severe
    tasks: [peg-insertion]
    mitigations:
      - The controller gives way to the force that it feels.
    accept: {violations_at_most: 0.05, limits: {task_violations: 0}}
    references: [ISO 10218-2]
