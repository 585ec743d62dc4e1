"""Downloading, from a hub on the loopback into a cache of the test's."""

import hashlib
import http.server
import json
import shutil
import threading
import time
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import unquote, urlsplit

import huggingface_hub
import pytest
import torch
import transformers
from huggingface_hub import constants, file_download, hf_hub_download
from huggingface_hub.utils import _http
from openprompt.plms import load_plm
from openprompt_lleinc import PromptClassifier
from openprompt_lleinc.backbone import models
from openprompt_lleinc.distillation.student import Student
from openprompt_lleinc.head.targets import NOMINAL
from safetensors.torch import load_file
from sentence_transformers import SentenceTransformer

from internals import first_model, union_of
from samples import LABELS, TEXTS, same

NAME = "tiny/model"
COMMIT = "0123456789" * 4


class Hub(http.server.BaseHTTPRequestHandler):
    """It serves the server's `folder` as one model."""

    def do_GET(self):
        self.server.asked.append(self.path)
        path = unquote(urlsplit(self.path).path)
        folder = self.server.folder
        files = {file.relative_to(folder).as_posix(): file for file in folder.rglob("*") if file.is_file()}
        wanted = path.partition("/resolve/")[2].partition("/")[2]
        if self.server.is_down or wanted in self.server.broken:
            self.answer(503)
        elif wanted in files:
            self.answer(200, files[wanted].read_bytes())
        elif path.endswith((f"/tree/{COMMIT}", "/tree/main")):
            listing = [{"type": "file", "path": name, "size": 1, "oid": COMMIT} for name in files]
            self.answer(200, json.dumps(listing).encode())
        elif path.startswith("/api/") and "/tree/" not in path:
            siblings = [{"rfilename": name} for name in files]
            self.answer(200, json.dumps({"id": NAME, "sha": COMMIT, "siblings": siblings}).encode())
        else:
            self.answer(404)

    do_HEAD = do_GET

    def answer(self, status, content=b""):
        self.send_response(status)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch, model_folder):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder = Path(shutil.copytree(model_folder("bert"), tmp_path / "served"))
        (server.folder / ".gitattributes").touch()  # The hub starts every repository with this file.
        server.asked = []
        server.broken = []
        server.is_down = False
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        for module in (constants, file_download):  # An older library has a copy in the second.
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(_http, "time", Mock(wraps=time, sleep=Mock()))  # It waits long between its retries.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        models._shared.cache_clear()
        yield server
        server.shutdown()


DOORS = {
    "load_plm": lambda name: load_plm("auto", name)[1],
    "classifier": lambda name: first_model(PromptClassifier(name).fit(TEXTS, LABELS)).tokenizer,
    "student": lambda name: Student.load(name, ["a", "b"], NOMINAL, 32, torch.device("cpu")).tokenizer,
}


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("cached", [[], ["config.json"], ["config.json", "model.safetensors"]], ids=len)
def test_what_is_missing_is_downloaded_and_the_hub_is_not_asked_again(hub, door, cached):
    for file in cached:
        hf_hub_download(NAME, file)
    expected = transformers.AutoTokenizer.from_pretrained(hub.folder).get_vocab()
    assert DOORS[door](NAME).get_vocab() == expected
    hub.asked.clear()
    models._shared.cache_clear()
    assert DOORS[door](NAME).get_vocab() == expected
    assert hub.asked == []


@pytest.mark.parametrize("door", DOORS)
def test_half_a_model_is_refused_without_the_hub(hub, door):
    for file in ("config.json", "model.safetensors"):
        hf_hub_download(NAME, file)
    hub.is_down = True
    with pytest.raises(OSError, match="lacks its tokenizer"):
        DOORS[door](NAME)


def test_a_model_that_transformers_downloaded_opens_without_the_hub(hub):
    transformers.AutoModelForMaskedLM.from_pretrained(NAME, cache_dir=constants.HF_HUB_CACHE)
    transformers.AutoTokenizer.from_pretrained(NAME, cache_dir=constants.HF_HUB_CACHE)
    hub.is_down = True
    hub.asked.clear()
    DOORS["load_plm"](NAME)
    assert hub.asked == []
    DOORS["classifier"](NAME)


def test_a_model_that_the_hubs_own_tool_downloaded_opens_without_the_hub(hub):
    huggingface_hub.snapshot_download(NAME)
    hub.asked.clear()
    for door in DOORS.values():
        door(NAME)
    assert hub.asked == []


def test_a_model_that_was_downloaded_without_its_readme_opens_while_the_hub_is_down(hub):
    huggingface_hub.snapshot_download(NAME, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    hub.is_down = True
    assert DOORS["classifier"](NAME).get_vocab() == transformers.AutoTokenizer.from_pretrained(hub.folder).get_vocab()


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_sentence_encoder_gets_the_modules_that_transformers_left_out(hub, model_folder, tmp_path, interrupted):
    hub.folder = tmp_path / "encoder"
    SentenceTransformer(str(model_folder("sentence"))).save(str(hub.folder), create_model_card=False)
    (hub.folder / "README.md").write_text("A sentence encoder.")
    transformers.AutoModel.from_pretrained(NAME, cache_dir=constants.HF_HUB_CACHE)
    transformers.AutoTokenizer.from_pretrained(NAME, cache_dir=constants.HF_HUB_CACHE)
    if interrupted:
        hub.broken = ["modules.json"]
        with pytest.raises(OSError, match="could not be loaded"):
            PromptClassifier(NAME).fit(TEXTS, LABELS)
        hub.broken = []
    classifier = PromptClassifier(NAME).fit(TEXTS, LABELS)
    assert union_of(classifier).checkpoints == (models.Checkpoint(NAME, COMMIT, "float32", "sentence-transformers"),)
    same(classifier, PromptClassifier(hub.folder).fit(TEXTS, LABELS))


def test_a_multimodal_model_gets_the_chat_template_that_its_tokenizer_left_out(hub):
    config = json.loads((hub.folder / "config.json").read_text())
    (hub.folder / "config.json").write_text(json.dumps(config | {"vision_config": {}}))
    (hub.folder / "chat_template.json").write_text(json.dumps({"chat_template": "{{ messages[0].content }}"}))
    transformers.AutoModelForMaskedLM.from_pretrained(NAME, cache_dir=constants.HF_HUB_CACHE)
    transformers.AutoTokenizer.from_pretrained(NAME, cache_dir=constants.HF_HUB_CACHE)
    assert DOORS["load_plm"](NAME).chat_template == "{{ messages[0].content }}"
    hub.asked.clear()
    DOORS["load_plm"](NAME)
    assert hub.asked == []


@pytest.mark.parametrize("has_safetensors", [True, False])
def test_the_weights_are_downloaded_in_one_format(hub, has_safetensors):
    torch.save(load_file(hub.folder / "model.safetensors"), hub.folder / "pytorch_model.bin")
    if not has_safetensors:
        (hub.folder / "model.safetensors").unlink()
    load_plm("auto", NAME)
    assert any(path.endswith(".bin") for path in hub.asked) != has_safetensors


@pytest.mark.parametrize("examples", [0, 10])
@pytest.mark.parametrize("hub_is", ["down", "ahead"])
def test_a_saved_classifier_keeps_its_commit_when_it_is_added_to(hub, hub_is, examples, monkeypatch, tmp_path):
    PromptClassifier(NAME).fit(TEXTS[:examples], LABELS[:examples], classes=["food", "sky", "sport"]).save(
        tmp_path / "saved"
    )
    # Loading by a commit, as on another machine, does not record which commit is the latest.
    shutil.rmtree(next(Path(constants.HF_HUB_CACHE).glob("models--*/refs")))
    models._shared.cache_clear()
    hub.is_down = hub_is == "down"
    monkeypatch.setitem(globals(), "COMMIT", "f" * 40)
    PromptClassifier.load(tmp_path / "saved").add(TEXTS[10:], LABELS[10:]).save(tmp_path / "saved")
    featurizer, *_ = json.loads((tmp_path / "saved/classifier.json").read_text())["featurizers"]
    assert featurizer["model"]["revision"] == "0123456789" * 4


def test_a_missing_shard_is_downloaded(hub):
    model = transformers.AutoModelForMaskedLM.from_pretrained(hub.folder)
    model.save_pretrained(hub.folder, max_shard_size="20KB")
    (hub.folder / "model.safetensors").unlink(missing_ok=True)
    load_plm("auto", NAME)
    shard = next(Path(constants.HF_HUB_CACHE).rglob("model-00002-*"))
    shard.resolve().unlink()
    load_plm("auto", NAME)
    assert shard.is_file()
