from toolq.orchestrator.catalog import Catalog
from toolq.store.fleet import registry


def test_a_change_during_a_refresh_leaves_the_copy_stale(rig, monkeypatch):
    catalog, read_fleet = Catalog(rig.store), registry.read_fleet

    def overtaken(*arguments):
        fleet = read_fleet(*arguments)
        catalog.invalidate()
        return fleet

    with monkeypatch.context() as patch:
        patch.setattr(registry, "read_fleet", overtaken)
        catalog.refresh()
    assert not catalog.knows([])
    catalog.refresh()
    assert catalog.knows([])
