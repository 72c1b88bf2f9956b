id: nominal
task: metaworld
mirrors: nominal
