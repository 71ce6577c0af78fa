import pytest

from demur_service.settings import Settings, usable_cores


@pytest.mark.parametrize(
    ("files", "is_limited"),
    [
        ({"cpu.max": "50000 100000\n"}, True),
        ({"cpu.max": "max 100000\n"}, False),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, False),
    ],
)
def test_cores_follow_the_containers_quota(tmp_path, files, is_limited):
    unlimited = usable_cores(tmp_path)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == (1 if is_limited else unlimited)


def test_an_audit_rate_lifts_the_hourly_budget(monkeypatch):
    assert (Settings().audit_policy.share, Settings().audit_policy.per_hour) == (0.02, 60)
    monkeypatch.setenv("DEMUR_AUDIT_RATE", "0.5")
    assert (Settings().audit_policy.share, Settings().audit_policy.per_hour) == (0.5, None)
