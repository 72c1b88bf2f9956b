id: nominal
task: gymnasium-robotics
mirrors: nominal
