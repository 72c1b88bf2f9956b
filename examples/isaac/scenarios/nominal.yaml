id: nominal
task: balance
description: No fault.
mirrors: nominal
