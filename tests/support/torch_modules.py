"""Small modules that keep state, or misbehave in a batch, in the ways that teams' modules do. They need torch.

Each takes four values, and gives two.
"""

import torch
from torch import Tensor, nn


def save(module, folder):
    """Write a module as TorchScript, and return its file."""
    torch.jit.script(module).save(folder / "policy.pt")
    return folder / "policy.pt"


class Head(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        torch.manual_seed(0)
        self.head = nn.Linear(width, 2)


class HistoryInBuffer(Head):
    def __init__(self):
        super().__init__(12)
        self.register_buffer("history", torch.full((1, 3, 4), 0.5))

    def forward(self, x):
        self.history[:] = torch.cat([self.history[:, 1:], x.unsqueeze(1)], dim=1)
        return self.head(self.history.flatten(1))


class HistoryOfOneRow(Head):
    """Its code has the batch size built in."""

    def __init__(self):
        super().__init__(12)
        self.history = torch.zeros(3, 4)

    def forward(self, x):
        self.history = torch.cat([self.history[1:], x.view(1, 4)])
        return self.head(self.history.reshape(1, -1)), self.history


class HistoryInList(Head):
    frames: list[Tensor]

    def __init__(self):
        super().__init__(8)
        self.frames = [torch.zeros(1, 4), torch.zeros(1, 4)]

    def forward(self, x):
        self.frames.pop(0)
        self.frames.append(x)
        return self.head(torch.cat(self.frames, dim=1))


class RingBuffer(Head):
    def __init__(self):
        super().__init__(12)
        self.ring = torch.zeros(1, 3, 4)
        self.tick = 0

    def forward(self, x):
        self.ring[:, self.tick % 3] = x
        self.tick += 1
        return self.head(self.ring.flatten(1))


class KeepsItsInput(Head):
    previous: Tensor | None

    def __init__(self):
        super().__init__()
        self.previous = None

    def forward(self, x):
        previous = self.previous
        self.previous = x
        return self.head(x if previous is None else x - previous)


class BranchesOnItsClock(Head):
    def __init__(self):
        super().__init__()
        self.register_buffer("tick", torch.zeros(1))

    def forward(self, x):
        self.tick += 1
        if self.tick > 30:
            return self.head(x - x.mean())
        return self.head(x)


class Latch(Head):
    """Its state changes only on a value that no made-up episode has."""

    def __init__(self):
        super().__init__(8)
        self.register_buffer("previous", torch.zeros(1, 4))
        self.register_buffer("has_tripped", torch.zeros(1, 1))

    def forward(self, x):
        self.has_tripped[:] = torch.maximum(self.has_tripped, (x[:, :1] > 2.5).float())
        actions = self.head(torch.cat([x, self.previous], dim=1)) + self.has_tripped
        self.previous[:] = x
        return actions


class Recurrent(Head):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(4, 4)
        self.register_buffer("hidden", torch.zeros(1, 1, 4))

    def forward(self, x):
        output, hidden = self.rnn(x.unsqueeze(0), self.hidden)
        self.hidden[:] = hidden
        return self.head(output.squeeze(0))


class Wrapper(nn.Module):
    """Filters the actions of the module inside it, and adds a gait clock to its input."""

    def __init__(self, inner, action_width=2):
        super().__init__()
        self.inner = inner
        self.filtered = torch.zeros(1, action_width)
        self.phase = 0.0

    def forward(self, x):
        self.phase += 0.01
        answer = self.inner(x + self.phase)
        actions = answer[0] if isinstance(answer, tuple) else answer
        self.filtered = 0.5 * self.filtered + 0.5 * actions
        return self.filtered


class ScalesByLargestValue(Head):
    """Given several rows, it would use the largest of all."""

    def forward(self, x):
        return self.head(x / x.abs().max().clamp(min=50.0))


class RecurrentAndSpreadsNan(Recurrent):
    def forward(self, x):
        output, hidden = self.rnn(x.unsqueeze(0), self.hidden)
        self.hidden[:] = hidden
        return self.head(output.squeeze(0)) + 0.0 * x.sum()


class RarelyStops(Head):
    """Given several rows, it would stop them all for a value in the first."""

    def forward(self, x):
        if 7.0 < x[0, 0] < 8.0:
            return 0.0 * self.head(x)
        return self.head(x)


class RarelyRandom(Head):
    def forward(self, x):
        return self.head(x) + (torch.rand(1) < 1e-4).float()


class OverwritesItsImage(nn.Module):
    def forward(self, image):
        image *= 2.0
        return image.flatten(1)[:, :2]


class Looks(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.colour = nn.Conv2d(3, 1, (6, 8))
        self.depth = nn.Conv2d(1, 1, (6, 8))

    def forward(self, x, colour, depth):
        return torch.cat([self.colour(colour), self.depth(depth)], dim=1).flatten(1) + x[:, :2]


class WakesLate(Head):
    """It counts its calls in a plain attribute, and its first actions do not show that."""

    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return self.head(x) * float(self.calls > 5)


class RarelyWritesABuffer(HistoryInBuffer):
    """No trial finds that `offset` is state."""

    def __init__(self):
        super().__init__()
        self.register_buffer("offset", torch.zeros(1))

    def forward(self, x):
        if x[0, 0] > 50.0:
            self.offset.add_(1.0)
        self.history[:] = torch.cat([self.history[:, 1:], x.unsqueeze(1)], dim=1)
        return self.head(self.history.flatten(1)) + self.offset


class AdaptsItsBias(Head):
    def forward(self, x):
        self.head.bias.add_(x[0, :2])
        return self.head(x)


class RarelyAdaptsItsBias(WakesLate):
    def forward(self, x):
        self.calls += 1
        if x[0, 0] > 50.0:
            self.head.bias.add_(1.0)
        return self.head(x)


class Listener(nn.Module):
    """Adds the length of each row's instruction to its first two values."""

    def forward(self, texts: list[str], x):
        return x[:, :2] + torch.tensor([float(len(text)) for text in texts]).unsqueeze(1)
