"""ResNet-18 from Flax's stock layers: the baseline for speed, and the reference for correctness."""

from functools import partial

import flax.linen as nn


def conv(features, size, stride, name):
    return nn.Conv(features, (size, size), stride, size // 2, use_bias=False, name=name)


class Block(nn.Module):
    width: int
    stride: int

    @nn.compact
    def __call__(self, x, norm):
        y = nn.relu(norm(name="bn1")(conv(self.width, 3, self.stride, "conv1")(x)))
        y = norm(name="bn2")(conv(self.width, 3, 1, "conv2")(y))
        if self.stride > 1:
            x = norm(name="downsample.1")(conv(self.width, 1, self.stride, "downsample.0")(x))
        return nn.relu(x + y)


class PlainResNet18(nn.Module):
    @nn.compact
    def __call__(self, x, training):
        norm = partial(nn.BatchNorm, use_running_average=not training, momentum=0.9)
        x = nn.relu(norm(name="bn1")(conv(64, 7, 2, "conv1")(x)))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        for stage in range(4):
            for index in range(2):
                stride = 2 if stage and not index else 1
                x = Block(64 << stage, stride, name=f"layer{stage + 1}.{index}")(x, norm)
        return x.mean((1, 2))
