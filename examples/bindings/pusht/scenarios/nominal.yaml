id: nominal
task: pusht
mirrors: nominal
