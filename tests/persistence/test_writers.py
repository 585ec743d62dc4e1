"""Several writers and readers of one saved folder."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from filelock import FileLock
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.cli import fitting as commands
from openprompt_lleinc.cli.inputs import InputTable, SavedFolder
from openprompt_lleinc.persistence import folder as saved_folder
from openprompt_lleinc.persistence.locking import locked
from openprompt_lleinc.pipeline import fit as fitting

from children import finish, start
from samples import LABELS, NEW, TABLE, TEMPLATES, TEXTS, same
from workspace import saved_rows


def test_save_waits_for_the_folders_lock(fitted, tmp_path):
    with ThreadPoolExecutor(1) as pool, FileLock(tmp_path / ".lock"):
        saving = pool.submit(fitted.save, tmp_path)
        wait([saving], timeout=0.5)
        assert not (tmp_path / "classifier.json").exists()
    same(PromptClassifier.load(tmp_path), fitted)


def test_a_thread_that_takes_the_lock_twice_keeps_others_out_until_it_has_left_both(fitted, tmp_path):
    folder = tmp_path / "saved"
    (tmp_path / "link").symlink_to(folder)
    with ThreadPoolExecutor(1) as pool, locked(folder):
        fitted.save(tmp_path / "link")
        (folder / "classifier.json").chmod(0o660)
        saving = pool.submit(fitted.save, folder)
        assert not wait([saving], timeout=0.5).done
    saving.result()
    assert (folder / ".lock").stat().st_mode & 0o777 == 0o660


@pytest.mark.parametrize("first", ["fit", "add"])
def test_a_fit_and_an_addition_that_overlap_both_count(fit, monkeypatch, first):
    fit()
    TABLE[1:].to_csv("train.csv", index=False)
    Path("more.csv").write_text(f"text,label\n{NEW[0]},food\n")
    saved = Path("saved")
    jobs = {
        "fit": lambda: commands.fit(
            commands.FitInputs(InputTable(Path("train.csv")), None, {}), saved, False, threshold=0.3
        ),
        "add": lambda: commands.add(SavedFolder(saved, None, None, None), InputTable(Path("more.csv"))),
    }
    start_first = jobs.pop(first)
    upstream = fitting.fit_rows

    def overtaken(*given):
        if jobs:
            others.append(pool.submit(jobs.popitem()[1]))
            wait(others, timeout=2)
        return upstream(*given)

    others = []
    monkeypatch.setattr(fitting, "fit_rows", overtaken)
    with ThreadPoolExecutor(1) as pool:
        start_first()
    others[0].result()
    assert [text for text, _ in saved_rows()] == [*TEXTS[1:], NEW[0]]
    assert PromptClassifier.load("saved").threshold == 0.3


def test_two_processes_that_fit_into_a_new_folder_take_turns(fit, model_folder):
    command = ("fit", "train.csv", "--out", "saved", "--model", model_folder("roberta"), "--template", *TEMPLATES)
    children = [start(*command, flag, 0.5, log=f"{flag[2:]}.log") for flag in ("--threshold", "--max-novelty")]
    assert list(map(finish, children)) == [0, 0]
    loaded = PromptClassifier.load("saved")
    assert (loaded.threshold, loaded.max_novelty) == (0.5, 0.5)


def test_a_fit_that_fails_leaves_no_folder(fit):
    fit("train.csv", "--method", "absent", status=1)
    assert not Path("saved").exists()


def test_save_refuses_to_undo_another_writers_change(fitted, tmp_path):
    fitted.save(tmp_path)
    slower = PromptClassifier.load(tmp_path)
    faster = PromptClassifier.load(tmp_path)
    for text in NEW[:2]:
        faster.add([text], ["food"]).save(tmp_path)
    for stale in (slower, fitted):
        with pytest.raises(FileExistsError, match="Another writer has changed"):
            stale.add([NEW[2]], ["food"]).save(tmp_path)
    same(PromptClassifier.load(tmp_path), faster)
    with pytest.raises(FileExistsError, match="2 examples were added"):
        fitted.fit(TEXTS, LABELS).save(tmp_path)
    same(PromptClassifier.load(tmp_path), faster)


def test_a_reader_gets_the_new_classifier_if_its_states_are_removed_meanwhile(fitted, monkeypatch, tmp_path):
    fitted.save(tmp_path)
    upstream = saved_folder._load_tensors

    def overtaken(*given):
        monkeypatch.setattr(saved_folder, "_load_tensors", upstream)
        writer = threading.Thread(target=fitted.remove(classes=["sky"]).save, args=[tmp_path])
        writer.start()
        writer.join()
        return upstream(*given)

    monkeypatch.setattr(saved_folder, "_load_tensors", overtaken)
    same(PromptClassifier.load(tmp_path), fitted)
