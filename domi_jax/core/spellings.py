"""Which spellings of a class, a domain or a category are one name."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import TypeVar

from domi_jax.core.files import unescape_formula
from domi_jax.core.types import Name

T = TypeVar("T")

SMILES = re.compile(r"(?:Cl|Br|[BCNOPSFIbcnops]|\[[^\[\]\s]+\]|[-=#$:/\\.()%\d*])+")
_FULL_WIDTH = {0xFEE0 + code: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type
_SPACES = re.compile(r"(?<![\d ]) +| +(?![\d ])")  # except between digits: 1 23 is not 12 3
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_WORD = re.compile(r"[^\W\d_]{3}|^(no|ok|on|up|ja|si|sí)$", re.IGNORECASE)
_GENOTYPE = re.compile(r"(?:([a-z])\1)+", re.IGNORECASE)
# Letters that Unicode does not split into a plain letter and an accent, and typographic signs.
_PLAIN = str.maketrans(
    dict(zip("øđðłħıŧ’‘ʼ´`“”–—−", "oddlhit'''''\"\"---", strict=True))
    | {"æ": "ae", "œ": "oe", "þ": "th"}
)
_NEAR_MISS = 0.75  # the share of letters that two names have in common


def name_key(name: str) -> str:
    """What the spellings of one name have in common.

    Spaces and underscores do not count, 1.0 is 1, and a word's case and full stop do not matter.
    In a code, case does matter: the vowels i and I, the genotypes AaBb and aabb, and the molecules
    C1CCCCC1 and c1ccccc1 differ.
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


def search_form(name: str) -> str:
    """A name as one would type it in a hurry: no case, no accents, and only a keyboard's signs.

    It serves to search and to ask "did you mean". Only `name_key` says which names are one.
    """
    letters = unicodedata.normalize("NFKD", name.casefold().translate(_PLAIN))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(plain.replace("_", " ").split())


def near_misses(name: str, names: Iterable[str]) -> list[str]:
    """Those `names` of which `name` may be a slip of the hand, the closest first."""
    by_form = grouped_by(search_form, names)
    forms = difflib.get_close_matches(search_form(name), by_form, 5, _NEAR_MISS)
    return [other for form in forms for other in by_form[form]]


def respellings(names: Sequence[str] | Counter[str], known: Iterable[str] = ()) -> dict[str, str]:
    """The new spelling of each of `names` that needs one: a `known` one, or else the commonest."""
    counts, known = Counter(names), set(known)
    if not (unknown := counts.keys() - known):
        return {}
    known_spellings = grouped_by(name_key, known)
    spellings = grouped_by(name_key, sorted(unknown, key=lambda name: (-counts[name], name)))
    changes: dict[str, str] = {}
    for key, group in spellings.items():
        is_known = len(known_spellings.get(key, ())) == 1
        preferred = known_spellings[key][0] if is_known else unescape_formula(group[0])
        changes |= {name: preferred for name in group if name != preferred}
    return changes


def name_finder(names: Sequence[Name], exact: bool = False) -> Callable[[object], int | None]:
    """A function that gives a name's index in `names`, or None.

    A number matches the text that it is written as, and the reverse. Unless `exact`, so does
    another spelling, if it fits only one of the names.
    """
    indices: dict[object, int] = {str(name): i for i, name in enumerate(names)}
    indices |= {name: i for i, name in enumerate(names)}

    @cache
    def indices_by_key() -> dict[str, list[int]]:
        return grouped_by(lambda i: name_key(str(names[i])), range(len(names)))

    def find(name: object) -> int | None:
        whole = int(name) if isinstance(name, float) and name.is_integer() else name
        for key in (name, str(name), str(whole)):
            if key in indices:
                return indices[key]
        if exact:
            return None
        matches = indices_by_key().get(name_key(str(name)), [])
        return matches[0] if len(matches) == 1 else None

    return find


def grouped_by(key: Callable[[T], str], items: Iterable[T]) -> dict[str, list[T]]:
    """The items by their `key`, such as the spellings of each name."""
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
