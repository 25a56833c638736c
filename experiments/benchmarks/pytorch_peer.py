"""The backbones in PyTorch, at its best: channels-last, fused optimisers, no loops over pairs."""

import copy

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

CLASSES = 10


def conv_norm(inputs, outputs, size, stride):
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs, width, stride, bottleneck):
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        if bottleneck:
            layers = [(inputs, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        else:
            layers = [(inputs, width, 3, stride), (width, width, 3, 1)]
        self.layers = nn.ModuleList(conv_norm(*layer) for layer in layers)
        same = stride == 1 and inputs == self.outputs
        self.skip = nn.Identity() if same else conv_norm(inputs, self.outputs, 1, stride)

    def forward(self, x):
        y = x
        for layer in self.layers[:-1]:
            y = layer(y).relu_()
        return (self.layers[-1](y) + self.skip(x)).relu_()


def resnet(name="resnet18", channels=1, device="cpu"):
    layers, inputs = [conv_norm(channels, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, depth in enumerate((3, 4, 6, 3) if name == "resnet50" else (2, 2, 2, 2)):
        for index in range(depth):
            stride = 2 if stage and not index else 1
            layers.append(Block(inputs, 64 << stage, stride, name == "resnet50"))
            inputs = layers[-1].outputs
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return model.to(device, memory_format=torch.channels_last)


def folded(encoder):
    """A copy for evaluation, with each batch norm folded into its convolution."""
    encoder = copy.deepcopy(encoder).eval()
    for module in list(encoder.modules()):
        if isinstance(module, nn.Sequential) and isinstance(module[-1], nn.BatchNorm2d):
            module[0], module[1] = fuse_conv_bn_eval(*module), nn.Identity()
    return encoder.to(memory_format=torch.channels_last)


def as_input(images):
    """uint8 `[n, height, width, channels]`, which is already channels-last in memory."""
    return (images / 255).permute(0, 3, 1, 2)


def pair_distances(points):
    return 2 * points.var(0).sum()


def coral(features):
    domains, examples, width = features.shape
    means = features.mean(1)
    roots = (features - means[:, None]).flatten(0, 1) / (examples - 1) ** 0.5
    products = (roots @ roots.T).square().view(domains, examples, domains, examples).sum((1, 3))
    return pair_distances(means) / width + over_pairs(products) / width**2


def mmd(features):
    domains, examples, _ = features.shape
    flat = features.flatten(0, 1)
    norms = flat.square().sum(1)
    distances = (norms[:, None] + norms - 2 * flat @ flat.T).clamp(min=0)
    kernel = sum(torch.exp(-(10.0**power) * distances) for power in range(-3, 4))
    return over_pairs(kernel.view(domains, examples, domains, examples).mean((1, 3)))


def over_pairs(products):
    domains = len(products)
    return (domains * products.trace() - products.sum()) / (domains * (domains - 1) / 2)


def contrastive(features, y):
    unit = F.normalize(features, dim=-1)
    everyone = unit @ unit.flatten(0, 1).T / 0.05
    negatives = everyone.masked_fill(y[..., None] == y.flatten(), -1e9).logsumexp(-1)
    positives = torch.einsum("ibd,jbd->ijb", unit, unit) / 0.05
    others = ~torch.eye(len(y), dtype=torch.bool, device=y.device)
    return F.softplus(negatives[:, None] - positives)[others].mean()


class Trainer:
    """`step` takes uint8 images `[domains, examples, ...]` and their labels."""

    def __init__(self, backbone, domains, compiled=False, device="cpu", channels=1):
        self.backbone, self.encoder = backbone, resnet("resnet18", channels, device)
        self.forward = torch.compile(self.encoder, dynamic=False) if compiled else self.encoder
        self.head = nn.Linear(512, CLASSES, device=device)
        self.adversary = nn.Sequential(nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, domains))
        model = nn.ModuleList([self.encoder, self.head, self.adversary.to(device)])
        if backbone in ("dann", "matchdg", "fish"):
            sgd = {"lr": 0.01, "momentum": 0.9, "weight_decay": 5e-4}
            self.optimiser = torch.optim.SGD(model.parameters(), **sgd, fused=True)
        else:
            self.optimiser = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
        self.weights = [t for t in model.state_dict().values() if t.is_floating_point()]
        self.before = [tensor.clone() for tensor in self.weights]

    def step(self, x, y, phase=0):
        if self.backbone != "fish":
            return self._descend(x, y, phase)
        for own_x, own_y in zip(x, y, strict=True):
            loss = self._descend(own_x[None], own_y[None], phase)
        torch._foreach_lerp_(self.weights, self.before, 0.5)
        torch._foreach_copy_(self.before, self.weights)
        return loss

    def _descend(self, x, y, phase):
        self.optimiser.zero_grad()
        loss = self._loss(self.forward(as_input(x.flatten(0, 1))).view(*y.shape, -1), y, phase)
        loss.backward()
        self.optimiser.step()
        return loss.detach()

    def _loss(self, features, y, phase):
        if self.backbone == "matchdg" and phase == 0:
            return contrastive(features, y)
        logits = self.head(features)
        loss = F.cross_entropy(logits.flatten(0, 1), y.flatten())
        if self.backbone == "matchdg":
            return loss + 0.1 * pair_distances(logits) / y.shape[1]
        if self.backbone == "dann":
            guesses = self.adversary(2 * features.detach() - features).flatten(0, 1)
            domain = torch.arange(len(y), device=y.device).repeat_interleave(y.shape[1])
            return loss + F.cross_entropy(guesses, domain)
        penalty = {"coral": coral, "mmd": mmd}.get(self.backbone)
        return loss if penalty is None else loss + penalty(features)
