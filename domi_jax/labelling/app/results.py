"""The routes that start a round."""

from typing import Any

from domi_jax.campaign.folder import SIZE_OPTIONS
from domi_jax.core.errors import DomiError
from domi_jax.core.progress import Progress, without_notices
from domi_jax.labelling.app.session import Routes, Session


def routes(session: Session) -> Routes:
    def start_round(request: dict[str, Any]) -> None:
        names = (*SIZE_OPTIONS, "find")
        options = {name: request[name] for name in names if request.get(name) is not None}

        def make_round(progress: Progress) -> None:
            from domi_jax.labelling.suggest import suggest  # imports JAX

            rows_before = len(session.files.recorded)
            with without_notices():
                suggestion = suggest(session.folder, **options, progress=progress)
            if len(session.files.recorded) == rows_before:  # the first paragraph says why
                raise DomiError(repr(suggestion).partition("\n\n")[0].replace("\n", " "))

        session.jobs.start("round", make_round, "Choosing the next rows")

    return {"POST rounds": start_round}
