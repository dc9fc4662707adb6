import pytest

from scenebench_assets_tests.world_model import studies


@pytest.fixture(scope="session")
def alexnet(tmp_path_factory):
    return studies.write_untrained_alexnet(tmp_path_factory.mktemp("weights") / "alexnet.safetensors")


@pytest.fixture
def calls():
    studies.CALLS.clear()
    return studies.CALLS


@pytest.fixture
def backbone_passes(monkeypatch):
    """Every frame that LPIPS computes features for."""
    from scenebench_assets.models.lpips import Lpips

    seen, features = [], Lpips.features
    monkeypatch.setattr(Lpips, "features", lambda self, frames: seen.extend(frames) or features(self, frames))
    return seen
