"""``lleinc fit`` and ``lleinc add``. Each parses and checks its files before it loads torch."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from ..messages import about, listed, note, printable
from ..persistence.index import check_replaceable
from ..persistence.locking import locked
from ..persistence.variables import check_takes_variables, saved_variables, subfolder, write_variables
from ..tables.codebook import Variable, check_shared_settings, load_codebook, note_uncoded
from ..tables.columns import Columns, find_column, find_columns
from ..tables.labels import KnownLabels
from ..tables.names import columns_called, matching
from ..tables.table_file import TableFile
from ..tables.values import Text, labels_in, number_key, text_key
from .console import show_heading, show_table, tell
from .inputs import InputTable, SavedFolder, TableExamples, last_columns
from .variables import calls_for_each, chosen, labelled_tables, saved_with_tags, tables_by_variable, variable_folders

if TYPE_CHECKING:
    from .project import Project

_NO_EXAMPLES: Any = ([], [], [], None, {})
_UNDESCRIBED = Variable({}, {})


class FitInputs(NamedTuple):
    """What ``fit`` was given to learn from. ``classes`` are those of ``--class``."""

    source: InputTable | None
    unlabelled: InputTable | None
    classes: dict[str, str]
    codebook: TableFile | None = None
    codebook_column: str | None = None

    @property
    def paths(self) -> list[Path]:
        return [table.path for table in (self.source, self.unlabelled, self.codebook) if table]


class _Job(NamedTuple):
    """One classifier's fit, once its tables have been checked."""

    folder: Path
    examples: TableExamples
    unlabelled: list[Text]
    classes: dict[str, str]
    columns: Columns | None
    settings: dict[str, Any]


def fit(
    given: FitInputs, out: Path, force: bool, variable: str | None = None, max_calls: int | None = None, **settings: Any
) -> None:
    """A setting that is ``None`` was not given."""
    if out.is_file():
        raise ValueError(f"--out {out} is a file. Name a folder.")
    settings = {name: value for name, value in settings.items() if value is not None}
    saved = saved_variables(out)
    variables = dict.fromkeys(saved or [""], _UNDESCRIBED)
    if given.codebook:
        variables = load_codebook(given.codebook, given.codebook_column)
    names = chosen(list(variables), variable, given.codebook.path if given.codebook else out)
    if len(variables) == 1 and not (saved and names[0]):
        check_replaceable(out)
        jobs = {"": _lone_job(given, names[0], variables[names[0]], out, force, settings)}
    else:
        check_takes_variables(out)
        jobs = _variable_jobs(given, variables, names, out, force, settings)
    from ..featurizers.base import sharing_features
    from .project import Project

    sibling = subfolder(out, saved[0]) if saved and not force else None
    projects = {}
    with sharing_features():
        for name, job in jobs.items():
            with about(name):
                is_new = not matching(saved, [name])
                inherited = Project.models_in(sibling, job.settings) if sibling and is_new else {}
                projects[name] = Project.fit_into(
                    job.folder,
                    job.examples.texts,
                    job.examples.labels,
                    job.unlabelled,
                    job.classes,
                    job.columns.names if job.columns else None,
                    inherited | job.settings,
                    force,
                    given.codebook is not None,
                    job.examples.selections,
                    given.paths,
                    calls_for_each(max_calls, len(jobs)),
                )
    if "" not in jobs:
        _list_variables(out, saved, names, is_whole=variable is None, sources=given.paths)
    for name, project in projects.items():
        show_heading(name)
        if given.codebook:
            with about(name):
                _note_uncoded_kept(project, jobs[name], given.codebook.path)
        _show_fit(project, out)


def _note_uncoded_kept(project: "Project", job: _Job, codebook: Path) -> None:
    """A class that has been renamed in the codebook lives on in the examples that the folder keeps."""
    in_table = {number_key(name) for label in job.examples.labels for name in labels_in(label)}
    note_uncoded([name for name in project.table_classes if number_key(name) not in in_table], job.classes, codebook)


def _lone_job(
    given: FitInputs, name: str, variable: Variable, out: Path, force: bool, settings: dict[str, Any]
) -> _Job:
    """A codebook of one variable gives a plain classifier, whose labels may be in the column of that name."""
    source = given.source
    if name and source and not source.labels:
        columns = columns_called(source.file_for({"label": [name]}, labelled=True).whole(), name)
        given = given._replace(source=source.changed(labels=columns or None))
    job = _job(given, variable, out, force, settings)
    if name and not source and (force or not last_columns(out)[0].get("label")):
        return job._replace(columns=replace(job.columns or Columns([], None, []), labels=[name]))
    return job


def _variable_jobs(
    given: FitInputs, study: Mapping[str, Variable], names: list[str], out: Path, force: bool, settings: dict[str, Any]
) -> dict[str, _Job]:
    variables = {name: study[name] for name in names}
    if "llm_column" in settings:
        check_shared_settings({"llm_column": settings["llm_column"]})
    if len(variables) > 1:
        check_shared_settings(settings)
        if given.classes or any(isinstance(value, Mapping) for value in settings.values()):
            raise ValueError("A flag that names a class holds for one variable. Name that with --variable.")
    folders = {name: subfolder(out, name) for name in variables}
    has_tags = {name: own.kind == "tags" for name, own in study.items()} if given.codebook else saved_with_tags(out)
    trained, _ = last_columns(next(iter(folders.values())))
    tables = tables_by_variable(given.source, names, has_tags, trained, needs_all=True) if given.source else {}
    jobs = {}
    for name, variable in variables.items():
        check_replaceable(folders[name])
        # The codebook says all of a variable, so what it no longer says is not kept.
        own_settings = settings if variable is _UNDESCRIBED else variable.settings | settings
        with about(name):
            jobs[name] = _job(given._replace(source=tables.get(name)), variable, folders[name], force, own_settings)
    # A variable without examples finds its texts where the others do.
    shared = next((job.columns for job in jobs.values() if job.columns and job.columns.text), Columns([], None, []))
    for name, job in jobs.items():
        if name not in tables and not last_columns(job.folder)[0].get("text"):
            columns = Columns(shared.text, shared.text_b, [name], codes=variables[name].codes)
            jobs[name] = job._replace(columns=columns)
    return jobs


def _job(given: FitInputs, variable: Variable, folder: Path, force: bool, settings: dict[str, Any]) -> _Job:
    settings = {name: value for name, value in variable.settings.items() if value} | settings
    replaced = set(map(number_key, given.classes))
    classes = {name: text for name, text in variable.descriptions.items() if number_key(name) not in replaced}
    classes |= given.classes
    source = given.source
    if source and given.codebook:
        source = source.changed(codes=variable.codes)
    known = KnownLabels(list(classes), has_tags=bool(settings.get("tags")))
    examples = source.examples_to_fit(folder, force, known) if source else TableExamples(*_NO_EXAMPLES)
    if given.codebook and not settings.get("order"):
        note_uncoded(examples.labels, classes, given.codebook.path)
    columns: Columns | None = examples.columns
    further, columns = _unlabelled_texts(given.unlabelled, columns) if given.unlabelled else ([], columns)
    if variable.codes:
        columns = replace(columns or Columns([], None, []), codes=variable.codes)
    return _Job(folder, examples, further, classes, columns, settings)


def _unlabelled_texts(source: InputTable, trained: Columns | None) -> tuple[list[Text], Columns]:
    """The texts, and the columns to remember, which are the training table's if there is one."""
    path = source.path
    table = source.file_for(trained.names if trained else {}).whole()
    if trained is None:
        columns = source.columns(table, False)
    else:
        try:
            pairs = trained.text_b is not None
            columns = find_columns(table, [], None, [], labelled=False, trained=trained.names, pairs=pairs)
        except ValueError:
            raise ValueError(
                f"The first row of --unlabeled {path} must name its texts as the training table does: "
                f"{trained.names['text']}. Its columns are {list(table.columns)}. For plain lines, use a .txt file."
            ) from None
        if source.llm:
            columns = replace(columns, llm=find_column(table, source.llm, "--llm-column"))
    texts = [text for text in columns.texts(table) if text is not None]
    if not texts:
        raise ValueError(f"--unlabeled {path} has no text.")
    return texts, trained or columns


def _list_variables(out: Path, saved: list[str], fitted: list[str], is_whole: bool, sources: list[Path]) -> None:
    """A variable that has left the codebook keeps its subfolder, since that may have examples of its own."""
    others = [name for name in saved if not matching(fitted, [name])]
    if is_whole and others:
        note(
            f"The codebook no longer has {listed(list(map(repr, others)), 5)}, so the commands leave that out. Its "
            "examples stay in the folder, and come back if the variable does."
        )
    names = fitted if is_whole else [*saved, *(name for name in fitted if not matching(saved, [name]))]
    write_variables(out, names, sources)


def _show_fit(classifier: "Project", out: Path) -> None:
    guessed = classifier.pseudo_label_count
    if guessed:
        tell(f"{guessed} unlabelled texts joined the examples, with guessed labels. The estimate leaves them out.")
    show_estimate(classifier, out)
    by_share = classifier.accuracy_by_llm_share() if classifier.llm or classifier.llm_column else {}
    if by_share:
        rows = ([f"{share:.0%}", f"{accuracy:.0%}"] for share, accuracy in by_share.items())
        show_table(["Texts put to the large model (--llm-share)", "Estimated accuracy"], rows)
    typer.echo(printable(classifier.learning_curve()))


def add(folder: SavedFolder, source: InputTable) -> None:
    """No variable is saved until all have taken their examples."""
    folders = variable_folders(folder)
    tables = {}
    for name, table in labelled_tables(source, folders).items():
        folders[name].check_writable()
        with about(name):
            tables[name] = table.examples(folders[name])
    from ..featurizers.base import sharing_features

    classifiers = {}
    with ExitStack() as locks, sharing_features():
        for name, examples in tables.items():
            locks.enter_context(locked(folders[name].path))
            with about(name):
                classifiers[name] = _with_examples(folders[name], examples, source.path)
        for name, (classifier, _) in classifiers.items():
            classifier.save(folders[name].path)
    for name, (classifier, new) in classifiers.items():
        show_heading(name)
        tell(f"{new} of the {len(tables[name].texts)} rows are new examples.")
        show_estimate(classifier, folder.path)


def _with_examples(folder: SavedFolder, examples: TableExamples, source: Path) -> tuple["Project", int]:
    """The folder's classifier with these examples, and how many of them are new."""
    from ..pipeline.validation import like_classes

    classifier = folder.load_for(examples.labels).remember_sources(examples.selections, [source])
    before = set(map(text_key, classifier.examples))
    classes = classifier.classes_.tolist()
    classifier.add(examples.texts, like_classes(examples.labels, classes))
    new_classes = [repr(name) for name in classifier.classes_.tolist() if name not in classes]
    if new_classes:
        note(f"These labels are new classes: {listed(new_classes, 5)}. Check that none is a misspelling.")
    return classifier.remember_columns(examples.columns.names), len(set(map(text_key, examples.texts)) - before)


def show_estimate(classifier: "Project", out: Path) -> None:
    estimate = classifier.estimate_
    typer.echo(printable(estimate.headline))
    rows = []
    for name, recall in estimate.by_class.items():
        precision = estimate.precision[name]
        rows.append([name, recall.examples, recall, "" if precision.accuracy is None else precision])
    if classifier.examples:
        show_table(["Class", "Examples", "Recall", "Precision"], rows)
        typer.echo("Recall is how many of a class's texts are found. Precision is how often that prediction is right.")
    else:
        typer.echo(printable(f"The classes are {listed(list(map(repr, estimate.by_class)), 30)}."))
    typer.echo(f"Saved to {out}, with {classifier.model_names}.")
