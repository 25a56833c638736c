"""Every command's options. One that is not given is None, and the library's default applies."""

import argparse
import difflib
from collections.abc import Sequence
from typing import Any, NoReturn

from domi_jax import __version__
from domi_jax.core.errors import DomiError

Options = argparse.Namespace


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise DomiError(f"{message} (see {self.prog} --help)")


class _Words(argparse.Action):
    """Takes `a b` and `a,b` alike."""

    def __call__(self, parser: Any, options: Options, values: Any, flag: Any = None) -> None:
        words = tuple(word for value in values for word in value.split(",") if word)
        if not words:
            parser.error(f"{flag} needs a value")
        setattr(options, self.dest, words)


def parse(arguments: Sequence[str] | None) -> Options:
    parser = _Parser(prog="domi", description="Choose diverse domains, and train on them.")
    parser.add_argument("--version", action="version", version=f"domi-jax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary, builders in (
        ("study", "run the paper's experiments", (_study, _sweep, _selection, _training, _hosts)),
        ("select", "choose domains of your data", (_select, _data, _selection)),
        ("train", "train on your data", (_train, _data, _training, _hosts)),
        (
            "compare",
            "does selection beat random domains on your data?",
            (_compare, _data, _sweep, _selection, _training, _hosts),
        ),
        ("report", "rebuild the tables and pages of a folder", (_report,)),
    ):
        command = commands.add_parser(name, help=summary, description=summary)
        for add_options in builders:
            add_options(command)
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        flags = commands.choices[options.command]._option_string_actions
        near = difflib.get_close_matches(unknown[0].partition("=")[0], flags, 1)
        hint = f"did you mean {near[0]}? See" if near else "see"
        raise DomiError(f"unknown option {unknown[0]}; {hint} domi {options.command} --help")
    return options


def given(options: Options, *names: str) -> dict[str, Any]:
    """Those of the options `names` that the user gave."""
    values = {name: getattr(options, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def _study(parser: _Parser) -> None:
    add = parser.add_argument
    add(
        "preset",
        nargs="?",
        default="quick",
        help="quick (the default), paper, cpu, controls, delta, shortcut, noise, writers, resnet, "
        "iwildcam, angles or toy",
    )
    add("--out", metavar="DIR", help="for records and reports (default: results/EXPERIMENT)")
    words: dict[str, Any] = {"nargs": "+", "action": _Words, "metavar": "NAME"}
    add("--dataset", "--datasets", dest="datasets", **words, help="mnist, fashion_mnist, …")
    add("--backbones", "--backbone", **words, help="erm, dann, matchdg, fish, mmd, coral")
    add("--levels", dest="arms", **words, help="0, 1, 2, greedy, even, all, …")
    add("--sampler", help="of levels 1 and 2: dpp, greedy, kcenter, coverage or random")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--data-dir", dest="source", metavar="DIR", help="a folder with the IDX files")
    source("--source", choices=("sample", "tfds"), help="the bundled sample, or a download")
    for role in ("train", "validation", "test"):
        add(f"--{role}-per-domain", type=int, metavar="N", help=f"images per {role} domain")
    add("--image-size", type=int, metavar="PIXELS", help="for iwildcam")
    add("--schedule", type=int, metavar="STEPS", help="draw new domains for each of so many steps")
    add("--development", action="store_true", help="train on 25°–65°, test on 15° and 75°")


def _select(parser: _Parser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="for selection.json, rows.csv, report.html")
    add("--overwrite", action="store_true", help="replace an earlier selection in DIR")
    add("--seed", type=int, default=0)
    add("--sampler", help="dpp (the default), greedy, kcenter, coverage or random")
    add("--examples", type=float, metavar="SHARE", help="keep this share of single examples")
    add("--include", nargs="+", metavar="DOMAIN", help="domains you already have; K counts them")
    add("--exclude", nargs="+", metavar="DOMAIN", help="domains that you rule out")
    add("--lists", type=int, metavar="N", help="draw N lists of domains (FISH uses 30)")
    add("--schedule", type=int, metavar="STEPS", help="draw new domains for each of so many steps")


def _train(parser: _Parser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="for model.safetensors and the run's record")
    add("--overwrite", action="store_true", help="start afresh, and replace a model in DIR")
    add("--seed", type=int, default=0)
    add("--selection", metavar="FILE", help="from domi select (default: train on everything)")
    add("--backbone", default="erm", help="erm (the default), dann, matchdg, fish, mmd or coral")
    add("--validation", metavar="DATA", help="picks the epoch (default: rows not trained on)")
    add("--test", metavar="DATA", help="is only scored")
    add("--batch-size", type=int, metavar="N", help="rows per domain and step, without a selection")


def _compare(parser: _Parser) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="for records and reports")
    add("--backbone", default="erm", help="erm (the default), dann, matchdg, fish, mmd or coral")
    add(
        "--samplers",
        nargs="+",
        action=_Words,
        default=("dpp", "greedy", "kcenter", "coverage"),
        metavar="NAME",
        help="to set against random domains (default: dpp greedy kcenter coverage)",
    )
    add("--test-share", type=float, default=0.2, metavar="SHARE", help="of domains to hold out")


def _report(parser: _Parser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the --out folder of an earlier command")


def _data(parser: _Parser) -> None:
    parser.add_argument("data", metavar="DATA", help="a folder, table, .npz, .json or tfds:NAME")
    add = parser.add_argument_group("reading the data").add_argument
    add("--domain-column", metavar="NAME", help="if it is not 'domain'")
    add("--label-column", metavar="NAME", help="if it is not 'label'")
    add("--feature-columns", nargs="+", action=_Words, metavar="NAME", help="names or patterns")
    add("--categorical-columns", nargs="+", action=_Words, metavar="NAME", help="to one-hot encode")
    add("--smiles-column", metavar="NAME", help="if its name does not contain 'smiles'")
    add("--decimal", choices=("point", "comma"), help="where the numbers leave it open")
    add("--image-root", metavar="DIR", help="where a table's image paths start")
    add("--image-size", type=int, metavar="PIXELS", help="resize images to this side")
    add("--skip-bad", action="store_true", help="list bad rows and go on without them")


def _selection(parser: _Parser) -> None:
    group = parser.add_argument_group("selection")
    add, either = group.add_argument, group.add_mutually_exclusive_group().add_argument
    either("--domains", type=int, metavar="K", help="how many domains to choose")
    either("--beta", "--domain-share", dest="domain_share", type=float, help="or their share, β")
    add("--delta", "--batches", dest="batches", type=float, help="the share of batches to keep, δ")
    add("--scope", help="of level 2's kernel: domain or global")
    add("--features", help="invdann, raw, standardised, a .npy of embeddings, or ResNet weights")
    add("--distance", help="between domains: mean or mmd")
    add("--kernel", help="rbf, laplace, cosine, tanimoto or manhattan")
    add("--bandwidth", type=_number_or_text, help="median, a multiple (0.5*median), or a number")
    add("--weights", help="size (the default) holds tiny domains back; none does not")
    add("--batch-size", type=int, metavar="N", help="rows per batch (default: 16)")
    add("--featurizer-model", metavar="NAME", help="of invDANN and of level 2's ERM")
    add("--featurizer-epochs", type=int, metavar="N", help="of invDANN")
    add("--erm-epochs", type=int, metavar="N", help="of level 2's ERM")
    add("--rows-per-domain", type=int, metavar="N", help="that describe a domain (default: 200)")


def _training(parser: _Parser) -> None:
    add = parser.add_argument_group("training").add_argument
    add("--model", help="resnet18, resnet50, convnet or mlp")
    add("--pretrained", metavar="WEIGHTS", help="a hub name or a safetensors file to start from")
    add("--epochs", type=int, metavar="N")
    add("--steps-per-epoch", type=int, metavar="N")
    add("--domains-per-step", type=int, metavar="N", help="at most (64; fewer for large images)")
    add("--metric", help="that picks the epoch: accuracy, macro_f1 or worst_domain_accuracy")
    add("--precision", help="float32 (the default), tensorfloat32 or bfloat16")
    add("--convolutions", help="auto (the default), matmul or native")
    add(
        "--set",
        dest="hyperparameters",
        nargs="+",
        action="extend",
        type=_setting,
        metavar="NAME=VALUE",
        help="hyperparameters, such as learning_rate=0.001",
    )


def _sweep(parser: _Parser) -> None:
    add = parser.add_argument_group("sweep").add_argument
    add("--seeds", type=int, metavar="N", help="how many seeds")
    add("--seed", dest="first_seed", type=int, metavar="N", help="the first seed (default: 0)")
    add("--shard", type=_shard, metavar="I/N", help="do the I-th of N parts, counted from 1")
    add("--at-once", type=int, metavar="N", help="runs trained as one (default: what fits)")
    add("--dry-run", action="store_true", help="list the runs and estimate the time")


def _hosts(parser: _Parser) -> None:
    add = parser.add_argument_group("several hosts").add_argument
    add("--distributed", action="store_true", help="join a TPU pod's or a Slurm job's processes")
    add("--coordinator", metavar="HOST:PORT", help="or join those that meet at this address")
    add("--process", type=_shard, metavar="I/N", help="as the I-th of N, counted from 1")


def _shard(text: str) -> tuple[int, int]:
    number, _, total = text.partition("/")
    if not (number.isdecimal() and total.isdecimal() and 1 <= int(number) <= int(total)):
        raise argparse.ArgumentTypeError(f"{text!r} must be I/N with I from 1 to N, such as 2/8")
    return int(number), int(total)


def _setting(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} must be NAME=NUMBER") from None


def _number_or_text(text: str) -> str | float:
    try:
        return float(text)
    except ValueError:
        return text
