"""The routes of the view Classes: rename a class, merge two, and take either back."""

from collections import Counter
from pathlib import Path

from domi_jax.campaign.classes import checked_renaming, rename_class, undo_rename
from domi_jax.campaign.labelled import THE_DATA
from domi_jax.campaign.labels.typed import MAX_LABEL_LENGTH
from domi_jax.campaign.record import Campaign
from domi_jax.core.files import JsonObject
from domi_jax.core.formatting import quoted
from domi_jax.labelling.app.browsing import LabelBrowser, LabelList
from domi_jax.labelling.app.session import RefusedError, Routes


class ClassEditor:
    def __init__(self, folder: Path, browser: LabelBrowser) -> None:
        self._folder, self._browser = folder, browser

    def routes(self) -> Routes:
        return {
            "POST classes": self.classes,
            "POST classes/preview": self.preview,
            "POST classes/rename": self.rename,
            "POST classes/undo": self.undo,
        }

    def classes(self, request: JsonObject) -> JsonObject:
        listed = self._browser.label_list()
        counts = Counter(label.label for label in listed.labels)
        from_data = Counter(label.label for label in listed.labels if THE_DATA in label.people)
        return {
            **self._browser.status(listed),
            "classes": [
                {"name": name, "labels": counts[name], "fromData": from_data[name]}
                for name in _classes_of(listed)
            ],
            "steps": listed.snapshot.files.campaigns[0].rename_steps,
        }

    def preview(self, request: JsonObject) -> JsonObject:
        """The new name as it would be spelt, and whether it is that of another class."""
        listed, new = self._browser.label_list(), str(request.get("new"))
        known, renames = _classes_of(listed), listed.snapshot.files.campaigns[0].renames
        if len(new) > MAX_LABEL_LENGTH:
            raise RefusedError(f"a class may have at most {MAX_LABEL_LENGTH} characters")
        old, new = checked_renaming(str(request.get("old")), new, known, renames)
        return {"old": old, "new": new, "isMerge": new in known}

    def rename(self, request: JsonObject) -> JsonObject:
        """Only what the person saw: a renaming never turns into a merge, nor the reverse."""
        step = self.preview(request)
        if step["isMerge"] != bool(request.get("isMerge")):
            raise RefusedError("the classes have just changed; look at them again")
        known = _classes_of(self._browser.label_list())
        rename_class(self._folder, str(step["old"]), str(step["new"]), known)
        return {"undo": {"path": "classes/undo", "body": step}}

    def undo(self, request: JsonObject) -> JsonObject:
        steps, step = (
            Campaign.load(self._folder).rename_steps,
            (request.get("old"), request.get("new")),
        )
        if step not in steps:
            raise RefusedError("that has been undone already")
        if step != steps[-1]:
            raise RefusedError(
                f"{quoted(steps[-1][0])} has become {quoted(steps[-1][1])} since; undo that first, "
                "in Classes"
            )
        old, new = undo_rename(self._folder)
        is_merge = new in _classes_of(self._browser.label_list())
        return {
            "undo": {
                "path": "classes/rename",
                "body": {"old": old, "new": new, "isMerge": is_merge},
            }
        }


def _classes_of(listed: LabelList) -> list[str]:
    """With those that only the data has, once that is read."""
    parsed = (listed.snapshot.labels, listed.campaign and listed.campaign.labels)
    return list(dict.fromkeys(name for labels in parsed if labels for name in labels.classes))
