"""Which spellings of a class, a domain or a category are one name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

from domi_jax.core.files import unescape_formula
from domi_jax.core.types import Name

SMILES = re.compile(r"(?:Cl|Br|[BCNOPSFIbcnops]|\[[^\[\]\s]+\]|[-=#$:/\\.()%\d*])+")
_FULL_WIDTH = {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type
_SPACES = re.compile(r"(?<![\d ]) +| +(?![\d ])")  # but those between digits: 1 23 is not 12 3
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_WORD = re.compile(r"[^\W\d_]{3}|^(no|ok|on|up|ja|si|sí)$", re.IGNORECASE)
_GENOTYPE = re.compile(r"(?:([a-z])\1)+", re.IGNORECASE)


def name_key(name: str) -> str:
    """What the spellings of one name have in common.

    Spaces and underscores do not count, 1.0 is 1, and a word's case and full stop do not matter.
    In a code case does: the vowels i and I, the genotypes AaBb and aabb, C1CCCCC1 and c1ccccc1.
    """
    text = unicodedata.normalize("NFC", unescape_formula(name).translate(_FULL_WIDTH))
    spaced = " ".join(text.replace("_", " ").split())
    key = _SPACES.sub("", spaced) or text
    if whole := _WHOLE_NUMBER.fullmatch(key):
        return whole[1]
    is_ring = SMILES.fullmatch(key) and len(re.findall(r"\d", key)) > 1
    is_word = _WORD.search(spaced) and not (is_ring or _GENOTYPE.fullmatch(key))
    return key.casefold().removesuffix(".") if is_word else key


@lru_cache(2**16)
def column_key(name: str) -> str:
    """What the spellings of one column name have in common. Unlike in `name_key`, case never
    counts, and words stay apart, so that patterns such as "id_*" can match the key."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def value_key(value: str) -> str:
    """What values that merely look alike have in common: cat and Cat, AA and aa, 1 and 1,0."""
    return re.sub(r"[.,]0*$", "", column_key(value))


def respellings(names: Sequence[str], known: Iterable[str] = ()) -> dict[str, str]:
    """For each of `names` that should be spelt otherwise: a `known` way, or else the commonest."""
    groups, usual, known = defaultdict(list), defaultdict(list), set(known)
    counts = Counter(names)
    for name in known if counts.keys() - known else ():
        usual[name_key(name)].append(name)
    for name in sorted(counts.keys() - known, key=lambda name: (-counts[name], name)):
        groups[name_key(name)].append(name)
    spelt = {
        name: usual[key][0] if len(usual[key]) == 1 else unescape_formula(group[0])
        for key, group in groups.items()
        for name in group
    }
    return {name: other for name, other in spelt.items() if other != name}


def name_finder(names: Sequence[Name], exact: bool = False) -> Callable[[Any], int | None]:
    """Gives a name's place. A number finds the text that it is written as, and the reverse.

    Unless `exact`, another spelling of just one of the names finds it too.
    """
    places: dict[Any, int] = {str(name): at for at, name in enumerate(names)}
    places |= {name: at for at, name in enumerate(names)}

    @cache
    def spellings() -> dict[str, list[int]]:
        groups = defaultdict(list)
        for at, name in enumerate(names):
            groups[name_key(str(name))].append(at)
        return groups

    def find(name: Any) -> int | None:
        whole = int(name) if isinstance(name, float) and name.is_integer() else name
        found = next((places[key] for key in (name, str(name), str(whole)) if key in places), None)
        if found is not None or exact:
            return found
        alike = spellings().get(name_key(str(name)), [])
        return alike[0] if len(alike) == 1 else None

    return find
