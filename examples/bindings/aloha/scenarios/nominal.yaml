id: nominal
task: aloha
mirrors: nominal
