id: flat
task: t1-walk
mirrors: nominal
