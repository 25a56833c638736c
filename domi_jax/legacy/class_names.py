"""Which labels of a campaign were one class up to its format version 2.

The rule differed from that of tables: 1.1 and 1.10 were one class, and red fox and red_fox were
two. Labels of that time keep their classes. This imports nothing of the package.
"""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

_WORD = re.compile(r"[^\W\d_]{3}|^(no|ok)$", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d{1,30}([.,](\d{0,2}|\d{4,30}))?")
_RATIO = re.compile(r"(\d{1,2}):(\d{1,2})(:00)?")


def earlier_classes(
    texts: Sequence[str], declared: Sequence[str], seen: Sequence[str], exact_names: bool
) -> dict[str, str]:
    """The class of each text: a `declared` or `seen` one, or else its least damaged spelling."""

    def key(name: str) -> str:
        if _NUMBER.fullmatch(name):
            return f"{Decimal(name.replace(',', '.')).normalize():f}"
        if ratio := _RATIO.fullmatch(name):
            return f"{int(ratio[1])}:{int(ratio[2])}"
        if exact_names and name.lower() not in ("true", "false"):
            return name
        text = " ".join(name.split())
        return text.casefold() if _WORD.search(text) else text

    def preference(text: str) -> tuple[int, int, str]:
        damage = -len(text) if _NUMBER.fullmatch(text) else len(text) * bool(_RATIO.fullmatch(text))
        return damage, -counts[text], text

    counts, class_of_key = Counter(texts), dict[str, str]()
    for name in [*declared, *seen, *sorted(counts, key=preference)]:
        class_of_key.setdefault(key(name), name)
    return {text: text if text in declared else class_of_key[key(text)] for text in counts}
