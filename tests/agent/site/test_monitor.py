from dataclasses import replace

from fogward_agent.config.settings import Settings
from fogward_agent.site import monitor
from fogward_agent.site.survey import SiteSurvey
from fogward_core.base.addresses import pack_address
from fogward_core.devices.site import Protection, Site
from tests.waiting import in_event_loop

BROKER, DEVICE, NEW_BROKER = (f"192.168.1.{n}" for n in (2, 10, 3))
SITE = SiteSurvey(("192.168.1.0/24",), (), (), (), (), (), ())


@in_event_loop
async def test_a_known_device_that_answers_for_the_brokers_name_is_not_protected(
    monkeypatch, caplog
):
    async def protected_once_the_name_has(address):
        async def survey(settings):
            broker = Protection(f"{address}/32", "the MQTT broker")
            return replace(SITE, protections=(broker,), announced=(broker.network,))

        monkeypatch.setattr(monitor, "survey", survey)
        await watching.survey()
        return site.is_exempt(pack_address(address))

    site = Site()
    watching = monitor.SiteMonitor(site, Settings())
    site.load_neighbours({BROKER: "02:00:00:00:00:02", DEVICE: "02:00:00:00:00:10"})
    assert await protected_once_the_name_has(BROKER)
    for _ in range(2):
        assert not await protected_once_the_name_has(DEVICE)
    assert caplog.text.count("known as an ordinary device") == 1
    assert await protected_once_the_name_has(NEW_BROKER)
