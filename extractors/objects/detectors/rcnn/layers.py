"""Parts that all R-CNNs have, rewritten so that `tune` can trace and fuse them."""

from collections.abc import Iterable

from torch import Tensor, nn
from torch.nn import functional as F


class Pyramid(nn.Module):
    """A feature pyramid (Lin et al., 2017). Maps come and go finest first."""

    def __init__(
        self, laterals: Iterable[nn.Module], outputs: Iterable[nn.Module], average: bool = False
    ) -> None:
        super().__init__()
        self.laterals, self.outputs = nn.ModuleList(laterals), nn.ModuleList(outputs)
        self.average = average

    def forward(self, stages: list[Tensor]) -> list[Tensor]:
        merged = self.laterals[-1](stages[-1])
        levels = [self.outputs[-1](merged)]
        for i in reversed(range(len(self.laterals) - 1)):
            above = F.interpolate(merged, size=stages[i].shape[-2:], mode="nearest")
            merged = self.laterals[i](stages[i]) + above
            merged = merged / 2 if self.average else merged
            levels.insert(0, self.outputs[i](merged))
        return levels


class RpnHead(nn.Module):
    """One level's objectness logits and anchor deltas."""

    def __init__(self, hidden: nn.Module, logits: nn.Module, deltas: nn.Module) -> None:
        super().__init__()
        self.hidden, self.logits, self.deltas = hidden, logits, deltas

    def forward(self, level: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(level)
        return self.logits(hidden), self.deltas(hidden)


class _FlattenChannelsLast(nn.Module):
    def forward(self, crops: Tensor) -> Tensor:
        return crops.permute(0, 2, 3, 1).flatten(1)


def box_head(layers: Iterable[nn.Module], bins: int) -> nn.Sequential:
    """The same layers, with the first linear one reordered to read channels-last crops in place."""
    head = nn.Sequential(*layers)
    for i, layer in enumerate(list(head)):
        if isinstance(layer, nn.Flatten):
            head[i], linear = _FlattenChannelsLast(), head[i + 1]
            assert isinstance(linear, nn.Linear)
            weight = linear.weight.data
            linear.weight.data = weight.view(len(weight), -1, bins**2).mT.flatten(1)
    return head
