from dataclasses import replace

from tests.store.rig import LEASE, TOOLS
from toolq.orchestrator.catalog import Catalog
from toolq.store.access.snapshot import Access
from toolq.store.access.tenants import Tenant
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


def test_the_fleet_is_read_again_only_after_a_change(rig):
    catalog = Catalog(rig.store)
    catalog.access = Access(tenants={"narrow": Tenant("narrow", ["pl*"])})
    rig.run(registry.serve, "own", "worker", LEASE, [TOOLS["plain"], TOOLS["send"]])
    whole, narrowed = catalog.refresh(), catalog.offered_to("narrow")
    rig.run(registry.beat, "own", "worker", LEASE)
    assert catalog.refresh() is whole and catalog.offered_to("narrow") is narrowed

    rig.run(registry.serve, "own", "worker", LEASE, [TOOLS["send"], replace(TOOLS["plain"], name="plum")])
    assert catalog.refresh() is not whole and catalog.offered_to("narrow").tools.keys() == {"plain", "plum"}
    rig.pass_time(2 * LEASE, silent=["own"])
    assert catalog.refresh().tools["plum"].workers == 0
    rig.run(registry.remove_tool, "plum")
    assert "plum" not in catalog.refresh().tools
