import pytest
from support.project import PM25GRID, town


@pytest.mark.slow
def test_publish_follows_a_real_run(tmp_path):
    project = town(tmp_path)
    project.change(years=[2020])

    def publish(succeeds):
        return project.call(*PM25GRID, "publish", "config.yaml", succeeds=succeeds)

    assert "names no authors" in publish(False)
    project.change(publish={"authors": ["The Test Group"]})
    assert "2020: it has not been built" in publish(False)
    project.run()
    project.change(publish={"authors": ["Another Test Group"]})
    assert "2020: added\nWrote results/release/v1" in publish(True)
    release = tmp_path / "results" / "release" / "v1"
    assert str(tmp_path).encode() not in b"".join(path.read_bytes() for path in release.iterdir())
    assert "Nothing has changed" in publish(True)
    project.change(stage3={"trees": 11})
    assert "Not every year is current:\n  2020: the settings" in publish(False)
    assert list(release.parent.iterdir()) == [release]
