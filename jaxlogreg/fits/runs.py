"""One fit from start to end, whatever its data, with its workspace and its checkpoints."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from jaxlogreg.files import is_batched
from jaxlogreg.fits.array_batches import dataset_of
from jaxlogreg.fits.array_fitting import fit_as_given
from jaxlogreg.fits.checkpoints import Checkpoints
from jaxlogreg.fits.fingerprints import described
from jaxlogreg.fits.svmlight_fitting import load_svmlight
from jaxlogreg.inputs.svmlight import holds_svmlight
from jaxlogreg.models.model import Model
from jaxlogreg.options import (
    SLURM,
    FitOptions,
    ReadOptions,
    ScaleOptions,
    TableOptions,
    names_of,
)
from jaxlogreg.resources.team import Team
from jaxlogreg.resources.workspace import Workspace
from jaxlogreg.rows.source import Rows


class Run(NamedTuple):
    """The rows are at hand until the run is closed."""

    models: list[Model]
    team: Team
    rows: Rows  # Those that were fitted.
    held_out: Rows | None = None
    cautions: Sequence[str] = ()  # About the held-out rows.
    n_unlabelled: int = 0


@contextmanager
def fitted(
    X: Any, y: Any, settings: Mapping[str, Any], path: Sequence[float] | None = None
) -> Iterator[Run]:
    """One model, or one for each alpha of `path`. How they end is left for the caller to report."""
    options, scale = FitOptions.from_mapping(settings), ScaleOptions.from_mapping(settings)
    with Workspace.opened(scale) as workspace:
        team, is_plain = workspace.team, workspace.team.size == 1 and scale.checkpoint is None
        words = {} if is_plain else described(settings)
        # Tasks that Slurm started need not be meant for one fit.
        _check_agreement(team, words | ({"data": repr(X)} if scale.coordinator == SLURM else {}))
        with Checkpoints.opened(scale, team, words) as checkpoints:
            run = _run(X, y, settings, options, path, workspace, checkpoints)
            workspace.stamps.check()
            params = team.from_leader([model.params for model in run.models])
            yield run._replace(
                models=[replace(m, params=p) for m, p in zip(run.models, params, strict=True)]
            )


def _check_agreement(team: Team, words: Mapping[str, str]) -> None:
    for name, leaders in team.from_leader(words).items():
        if words.get(name) != leaders:
            raise ValueError(
                f"The processes of one fit need the same {name}, but process 0 has {leaders} and "
                f"process {team.rank} has {words.get(name)}. For separate fits, give --processes 1."
            )


def _run(
    X: Any,
    y: Any,
    settings: Mapping[str, Any],
    options: FitOptions,
    path: Sequence[float] | None,
    workspace: Workspace,
    checkpoints: Checkpoints,
) -> Run:
    holdout, team = settings.get("holdout"), workspace.team
    if y is None and holds_svmlight(X, settings.get("first_index")):
        dataset, held, first_index = load_svmlight(X, settings, workspace, holdout)
        models = fit_as_given(dataset, options, path, checkpoints)
        models = [replace(model, first_index=first_index) for model in models]
        return Run(models, team, dataset.rows, held)
    if y is None and (settings.get("target") is not None or not is_batched(X)):
        from jaxlogreg.fits.table_fitting import fit_table  # Arrays need no Polars.
        from jaxlogreg.tables.table import load_table

        table = load_table(X, settings, workspace, holdout)
        models = fit_table(table, options, path, checkpoints)
        return Run(models, team, table.rows, table.held_out, table.cautions, table.n_unlabelled)
    if misplaced := [name for name in names_of(TableOptions, ReadOptions) if name in settings]:
        raise ValueError(f"{misplaced[0]} is for a table with a target column, not for X and y.")
    dataset = dataset_of(X, y, options, workspace)
    models = fit_as_given(dataset, options, path, checkpoints)
    return Run(models, team, dataset.rows)
