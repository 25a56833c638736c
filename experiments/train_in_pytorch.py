"""Train in PyTorch on the rows that `domi select` kept. Nothing here imports JAX.

python experiments/train_in_pytorch.py DATA SELECTION.json
"""

import sys

import torch
from torch.utils.data import DataLoader, Dataset, Subset

import domi_jax as domi


class Rows(Dataset):
    """Any `Dataset` will do, if its rows are in the order of the data that was selected from."""

    def __init__(self, data):
        self.data = data

    def __len__(self):
        return len(self.data)

    def __getitem__(self, row):
        x = torch.tensor(self.data.x[row]).flatten()
        return x / 255 if x.dtype == torch.uint8 else x, int(self.data.class_ids[row])


def main(data_path, selection_path, epochs=10):
    data, selection = domi.load(data_path), domi.Selection.load(selection_path)
    selection.check(data)  # refuses data that has changed since
    torch.manual_seed(0)
    loader = DataLoader(Subset(Rows(data), selection.indices), batch_size=32, shuffle=True)
    model = torch.nn.Linear(len(loader.dataset[0][0]), len(data.class_names))
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(1, epochs + 1):
        correct = 0
        for x, y in loader:
            logits = model(x)
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(logits, y).backward()
            optimiser.step()
            correct += (logits.argmax(1) == y).sum().item()
        print(f"epoch {epoch}: {correct} of {len(loader.dataset)} training rows right")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
