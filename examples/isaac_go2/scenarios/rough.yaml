id: rough
task: go2-rough
description: Any tile of the terrain, and any command that the task draws.
