import json
import shutil
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from flax.traverse_util import flatten_dict
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file, save_file

import domi_jax as domi
from domi_jax.backbones.erm import ERM
from domi_jax.cli.main import main
from domi_jax.core.encoding import Embedding, Encoding
from domi_jax.core.progress import silent
from domi_jax.core.selection import select_all_domains
from domi_jax.encoders.hub import ModelFiles
from domi_jax.encoders.resnet_weights import load_resnet
from domi_jax.learners.base import Outcome
from domi_jax.learners.config import TrainConfig, with_pretrained_weights
from domi_jax.learners.network.linear_start import start_unless_beaten, with_linear_head
from domi_jax.learners.network.run import NetworkRun
from domi_jax.models.network import Network
from domi_jax.scoring.predictions import baseline_predictions
from domi_jax.selection.api import selection_task
from domi_jax.selection.config import SelectConfig

NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


@pytest.fixture(scope="module")
def weights_file(tmp_path_factory):
    random, tensors = np.random.default_rng(0), {}
    for (_, *layer, kind), leaf in flatten_dict(Network("resnet18", (8, 8, 3)).init(0)).items():
        if kind != "steps":
            leaf = (
                leaf.transpose(3, 2, 0, 1)
                if leaf.ndim == 4
                else leaf + 0.2 * random.random(leaf.shape)
            )
            tensors[".".join([*layer, NAMES.get(kind, kind)])] = np.ascontiguousarray(
                leaf, "float32"
            )
    path = tmp_path_factory.mktemp("weights") / "model.safetensors"
    save_file(tensors, path)
    how = {"input_size": [3, 8, 8], "interpolation": "bicubic"}
    config = {"architecture": "resnet18", "pretrained_cfg": how}
    path.with_name("config.json").write_text(json.dumps(config))
    return path


def windows(x, size, stride, fill):
    padded = np.pad(x, [(0, 0), (0, 0), *[(size // 2,) * 2] * 2], constant_values=fill)
    views = np.lib.stride_tricks.sliding_window_view(padded, (size, size), axis=(2, 3))
    return views[:, :, ::stride, ::stride]


def norm_tensors(tensors, norm):
    return [tensors[f"{norm}.{name}"] for name in ("running_mean", "running_var", "weight", "bias")]


def numpy_layer(tensors, x, conv, norm, stride=1):
    kernel = tensors[f"{conv}.weight"].astype(float)
    y = np.einsum(
        "nchwij,ocij->nohw", windows(x, kernel.shape[-1], stride, 0), kernel, optimize=True
    )
    mean, var, scale, bias = (tensor[:, None, None] for tensor in norm_tensors(tensors, norm))
    return (y - mean) / np.sqrt(var + 1e-5) * scale + bias


def resnet(tensors, layer, images):
    """On PyTorch's own tensor layout. `layer` is a convolution with its batch norm."""
    x = ((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(0, 3, 1, 2)
    x = windows(layer(x, "conv1", "bn1", 2).clip(0), 3, 2, -np.inf).max((4, 5))
    for name in sorted({key[:8] for key in tensors if key.startswith("layer")}):
        stride = 2 if name.endswith(".0") and name != "layer1.0" else 1
        deep = f"{name}.conv3.weight" in tensors
        y = layer(x, f"{name}.conv1", f"{name}.bn1", 1 if deep else stride).clip(0)
        y = layer(y, f"{name}.conv2", f"{name}.bn2", stride if deep else 1)
        y = layer(y.clip(0), f"{name}.conv3", f"{name}.bn3") if deep else y
        if f"{name}.downsample.0.weight" in tensors:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = (x + y).clip(0)
    return x.mean((2, 3))


def our_features(weights, images):
    data = domi.DomainData(images, None, np.arange(len(images)))
    config = SelectConfig(domains=1, features=weights)
    return (
        selection_task(data, config, 0, silent)
        .features.train_featurizer()
        .of_rows(np.arange(len(images)))
    )


@pytest.mark.slow
def test_the_same_weights_start_a_backbone_on_grey_images(weights_file):
    images = np.random.default_rng(0).integers(256, size=(8, 4, 4, 1), dtype=np.uint8)
    data = domi.DomainData(images, np.arange(8) % 2, np.arange(8) // 4)
    frozen = {"learning_rate": 0.0}
    result = domi.train(
        data, pretrained=weights_file, epochs=1, hyperparameters=frozen, batch_size=4
    )
    stored = load_resnet(ModelFiles.of(weights_file))[1]["params"]
    jax.tree.map(np.testing.assert_array_equal, result.params["encoder"], stored)
    assert result.model.input_shape == (8, 8, 3)  # the size that the weights were made for


@pytest.mark.slow
def test_pretrained_weights_move_at_the_fine_tuning_rate(weights_file):
    images = np.random.default_rng(0).integers(256, size=(8, 4, 4, 1), dtype=np.uint8)
    data = domi.DomainData(images, np.arange(8) % 2, np.arange(8) // 4)
    result = domi.train(data, pretrained=weights_file, epochs=1, batch_size=4)
    before = load_resnet(ModelFiles.of(weights_file))[1]["params"]["conv1"]["kernel"]
    moved = np.abs(result.params["encoder"]["conv1"]["kernel"] - before).max()
    assert moved == pytest.approx(5e-5, rel=0.01)  # Adam's first step is its rate
    statistics = load_resnet(ModelFiles.of(weights_file))[1]["stats"]
    jax.tree.map(np.testing.assert_array_equal, result.stats, statistics)


@pytest.mark.slow
@pytest.mark.parametrize("labels", [["a", "b"], ["a", "b", "c"], [100.5, 140.25, 90.75]])
def test_fine_tuning_starts_as_the_linear_model_of_the_frozen_features(weights_file, labels):
    tensors, y = load_file(weights_file), np.resize(labels, 24)
    images = np.random.default_rng(0).integers(100, size=(24, 8, 8, 3), dtype=np.uint8)
    images[np.arange(24), ..., np.arange(24) % len(labels)] += 150
    task = "classification" if y.dtype.kind == "U" else "regression"
    data = domi.DomainData(images, y, np.arange(24) // 6, task)
    config, weights = with_pretrained_weights(TrainConfig(), weights_file)
    selection = select_all_domains(data, 6, 0)
    run = NetworkRun(data, selection, config, 0, validation=data, pretrained=weights, backbone=ERM)
    guesses = baseline_predictions(data, np.arange(24), data, np.arange(24))
    poor = Outcome(None, run.config, [{"phase": 1, "epoch": 1}], 1, {"validation": guesses})
    start = start_unless_beaten(with_linear_head(run), poor)
    assert start.best_epoch == 0 and [row["epoch"] for row in start.history] == [0, 1]

    features = resnet(tensors, partial(numpy_layer, tensors), images).astype(np.float32)
    encoding = Encoding("vectors", (512,), embedding=Embedding("", None, "", 512))
    vectors = data.with_inputs(features, encoding)
    expected = domi.train(vectors, None, "linear", score=False).model.predict(vectors)
    classes = data.class_names
    np.testing.assert_allclose(
        start.model.predict(data).table(classes, classes),
        expected.table(classes, classes),
        atol=0.02,
    )


@pytest.mark.slow
@pytest.mark.parametrize("blind", [False, True])
def test_a_campaign_is_fine_tuned_only_if_that_beats_its_encoder(
    weights_file, tiny_dinov2, in_an_empty_folder, fill, capsys, blind
):
    random = np.random.default_rng(0)
    for camera, number in np.ndindex(4, 12):
        pixels = random.integers(40, size=(12, 12, 3), dtype=np.uint8)
        pixels[..., 2 * (number % 2)] += 200
        Path(f"photos/cam{camera}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"photos/cam{camera}/{('fox', 'owl')[number % 2]}{number}.png")
    encoder = shutil.copytree(tiny_dinov2, Path("encoder"))
    if blind:  # it sees no pixel, so the model on its vectors can only guess
        tensors = load_file(encoder / "model.safetensors")
        tensors["embeddings.patch_embeddings.projection.weight"] *= 0
        save_file(tensors, encoder / "model.safetensors")
    domi.suggest("photos", encoder=encoder, domains=3, out="campaign", score=False)
    fill(lambda sheet: [Path(path).name[:3] for path in sheet.path])

    assert main(["train", "campaign", "--pretrained", str(weights_file)]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert ("The network beat" if blind else "frozen encoder is kept") in said
    assert "12 photos of 1 held-out domain" in said
    model = domi.Result.load("campaign/model")
    assert (model.backbone, len(model.trained_on)) == (("erm", 2) if blind else ("auto", 3))
    embedded = domi.load("photos", encoder=encoder)
    assert model.predict(embedded).tolist() == model.predict("photos").tolist()
    for source in ("campaign", "photos"):
        assert main(["predict", "campaign/model", source, "--out", f"{source}.csv"]) == 0
        found = pd.read_csv(f"{source}.csv")
        assert found.prediction.tolist() == [Path(path).name[:3] for path in found.path]


@pytest.mark.slow
def test_values_for_each_row_reach_both_the_network_and_the_frozen_encoder(weights_file, tmp_path):
    random = np.random.default_rng(0)
    label = np.arange(96) % 2
    mark = np.where(np.arange(96) % 12 < 2, 1 - label, label)
    photos = random.integers(40, size=(96, 8, 8, 3), dtype=np.uint8)
    photos[..., 0] += (200 * mark).astype(np.uint8)[:, None, None]
    photos[..., 2] += (60 * label).astype(np.uint8)[:, None, None]
    np.savez(tmp_path / "photos.npz", x=photos, y=label, domain=np.arange(96) // 24)
    data = domi.load(tmp_path / "photos.npz", encoder=lambda x: x.mean((1, 2)))
    model = domi.train(data, pretrained=weights_file, epochs=1, spurious=mark, score=False)
    assert "frozen encoder is kept" in " ".join(model.remarks) and model.config.spurious
    assert np.mean(model.predict(photos)[mark != label] == label[mark != label]) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("usual", "said"),
    [
        ({"hyperparameters": {"learning_rate": 1e-3}}, "learning rate"),  # as in version 1
        ({"enlarge_to": 4}, "image size"),  # as up to version 2
    ],
)
def test_a_run_goes_on_as_it_was_begun(weights_file, tmp_path, caplog, usual, said):
    images = np.random.default_rng(0).integers(256, size=(8, 4, 4, 1), dtype=np.uint8)
    data = domi.DomainData(images, np.arange(8) % 2, np.arange(8) // 4)
    fit = partial(domi.train, data, pretrained=weights_file, epochs=2, batch_size=4)

    def interrupt(task, done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=tmp_path / "resume.safetensors", progress=interrupt, **usual)
    resumed = fit(checkpoint=tmp_path / "resume.safetensors")
    assert f"keeps the {said}" in caplog.text
    jax.tree.map(np.testing.assert_allclose, resumed.params, fit(**usual).params)


def test_a_stored_model_enlarges_images_as_pillow_does(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(8, 4, 4, 1), dtype=np.uint8)
    data = domi.DomainData(images, np.arange(8) % 2, np.arange(8) // 4)
    domi.train(data, model="mlp", enlarge_to=8, epochs=1, batch_size=4).save(tmp_path / "model")
    model = domi.Result.load(tmp_path / "model")
    planes = (Image.fromarray(image[..., 0] / np.float32(255)) for image in images)
    large = np.stack([plane.resize((8, 8), Image.BILINEAR) for plane in planes])
    np.testing.assert_allclose(model.features(images), model.features(large), atol=1e-3)


def test_other_files_are_refused(tmp_path, weights_file):
    (tmp_path / "pickled.pth").write_bytes(b"\x80\x04not safetensors")
    with pytest.raises(domi.DomiError, match="not a readable safetensors"):
        load_resnet(ModelFiles.of(tmp_path / "pickled.pth"))
    save_file({"conv1.weight": np.zeros(3, np.float32)}, tmp_path / "model.safetensors")
    with pytest.raises(domi.DomiError, match="not a ResNet-18 or ResNet-50"):
        load_resnet(ModelFiles.of(tmp_path))


@pytest.mark.network
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_hub_weights_give_the_features_that_pytorch_computes(name):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    tensors = load_file(hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors"))

    def layer(x, conv, norm, stride=1):
        kernel = torch.tensor(tensors[f"{conv}.weight"])
        y = functional.conv2d(torch.tensor(x).float(), kernel, None, stride, kernel.shape[-1] // 2)
        return functional.batch_norm(y, *map(torch.tensor, norm_tensors(tensors, norm))).numpy()

    images = np.random.default_rng(0).integers(256, size=(2, 224, 224, 3), dtype=np.uint8)
    expected = resnet(tensors, layer, images)
    np.testing.assert_allclose(our_features(f"timm/{name}.a1_in1k", images), expected, atol=1e-3)


def test_as_an_encoder_and_as_features_it_gets_the_whole_photo(weights_file, tmp_path, caplog):
    how = {"input_size": [3, 48, 48], "crop_pct": 0.8, "interpolation": "bicubic"}
    (tmp_path / "model.safetensors").symlink_to(weights_file)
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": how}))
    images = np.random.default_rng(0).integers(256, size=(2, 9, 16, 3), dtype=np.uint8)
    whole = np.stack([Image.fromarray(image).resize((64, 32), Image.BICUBIC) for image in images])
    tensors = load_file(weights_file)
    expected = resnet(tensors, partial(numpy_layer, tensors), whole)
    np.testing.assert_allclose(domi.embed(images, tmp_path), expected, atol=1e-3)
    np.testing.assert_allclose(our_features(tmp_path, images), expected, atol=1e-3)
    assert not caplog.text

    config.write_text(json.dumps({"architecture": "resnetaa50"}))
    with pytest.raises(domi.DomiError, match="names the architecture resnetaa50"):
        load_resnet(ModelFiles.of(tmp_path))
