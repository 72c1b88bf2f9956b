id: nominal
task: robosuite
mirrors: nominal
