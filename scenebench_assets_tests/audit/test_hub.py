"""Sources on the Hub, through the real client and a double of the server."""

import socket

import pandas as pd
import pytest
from huggingface_hub import constants
from pydantic import ValidationError

from scenebench_assets.config import load_project
from scenebench_assets.core.errors import InputError, ServiceError
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets_tests.audit.datasets import audit, cut, kinds, recordings, settings_of, write_source
from scenebench_assets_tests.audit.hub_double import REPO, HubDouble

ADDRESS = f"hf://datasets/{REPO}"
DATA = "data/chunk-000/file-001.parquet"


@pytest.fixture
def hub(monkeypatch, tmp_path):
    resolve = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        assert host in ("127.0.0.1", "localhost", None)
        return resolve(host, *rest, **options)

    with HubDouble() as double:
        monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
        monkeypatch.setattr(constants, "ENDPOINT", double.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", double.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub_cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        double.first = double.push(write_source(tmp_path / "first"))
        yield double
        double.shutdown()


def audited(root, source):
    """Its commit and its episodes."""
    (row,) = audit(root, sources={"set": source}, sample_size=2)["audit_sources"].frame.to_dict("records")
    return row["revision"], row["n_episodes"]


def test_a_project_is_current_after_its_download_and_records_the_commit(tmp_path, hub, run_project):
    cut(tmp_path / "first/set" / DATA)
    commit = hub.push(tmp_path / "first/set")
    (tmp_path / "scenebench.toml").write_text(
        f'[audit]\nhorizon = 8\nscene_pairs = 0\n[audit.sources]\nset = "{ADDRESS}"\n'
    )
    run_project(tmp_path, "*audit_findings")
    assert pd.read_parquet(tmp_path / "out/tables/audit_sources.parquet")["revision"].tolist() == [commit]
    found = pd.read_parquet(tmp_path / "out/tables/audit_findings.parquet")
    assert kinds(found) == {("unreadable_file", 2), ("unreadable_file", 3)}
    assert set(found["path"]) == {f"out/cache/hub/{REPO}@main/{DATA}"}
    assert Freshness(load_project(tmp_path)).status("audit_findings").is_current


def test_a_push_changes_nothing_until_another_revision_is_named(tmp_path, hub):
    assert audited(tmp_path, ADDRESS) == (hub.first, 4)
    second = hub.push(write_source(tmp_path / "second", episodes=recordings(3)))
    hub.refs["v1/old"] = hub.first
    hub.asked.clear()
    assert (audited(tmp_path, ADDRESS), hub.asked) == ((hub.first, 4), [])
    assert audited(tmp_path, f"{ADDRESS}@{second}") == (second, 3)
    assert audited(tmp_path, f"{ADDRESS}@v1%2Fold") == (hub.first, 4)


def test_a_broken_download_is_not_audited_and_goes_on_at_its_commit(tmp_path, hub):
    hub.refused.add(DATA)
    with pytest.raises(ServiceError, match="could not be downloaded"):
        audited(tmp_path, ADDRESS)
    hub.refused.clear()
    hub.push(write_source(tmp_path / "second", episodes=recordings(3)))
    assert audited(tmp_path, ADDRESS) == (hub.first, 4)


def test_a_folder_of_the_users_choice_is_used_only_if_it_is_free(tmp_path, hub):
    assert audited(tmp_path, {"hub": ADDRESS, "path": "disk"}) == (hub.first, 4)
    assert audited(tmp_path, {"hub": f"{ADDRESS}@{hub.first}", "path": "disk"}) == (hub.first, 4)
    with pytest.raises(InputError, match="this folder holds hf://datasets/lab/kitchen@main"):
        audited(tmp_path, {"hub": f"{ADDRESS}@v2", "path": "disk"})
    with pytest.raises(InputError, match="holds other files"):
        audited(tmp_path, {"hub": ADDRESS, "path": "first/set"})


def test_what_is_not_on_the_hub_is_named(tmp_path, hub):
    with pytest.raises(InputError, match="hf://datasets/lab/other@main does not exist, or is private"):
        audited(tmp_path, "hf://datasets/lab/other")
    with pytest.raises(InputError, match="no such branch, tag or commit"):
        audited(tmp_path, f"{ADDRESS}@v9")
    hub.push(tmp_path / "first/set/data")
    with pytest.raises(InputError, match="is not a LeRobot dataset"):
        audited(tmp_path, ADDRESS)
    hub.push(tmp_path / "first/set")
    assert audited(tmp_path, ADDRESS)[1] == 4


@pytest.mark.parametrize("address", ["hf://lab/kitchen", "hf://datasets/../kitchen", f"{ADDRESS}/data"])
def test_a_malformed_address_is_refused_with_the_right_form(tmp_path, address):
    with pytest.raises(ValidationError, match="is not of the form hf://datasets/owner/name"):
        settings_of(tmp_path, sources={"set": address})
