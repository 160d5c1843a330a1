import signal

from tests.support.service import VERIFY, eventually

STREAMS = f'[streams.plans]\nordering = "latest"\n{VERIFY}\n'


def test_a_refused_reload_is_an_alert_until_a_reload_or_a_start_succeeds(make_service):
    service = make_service(STREAMS).start()

    def refusals():
        return service.api("alerts?kind=reload_refused").json["items"]

    def reload():
        service.process.send_signal(signal.SIGHUP)

    for fix in (reload, service.restart):
        (service.folder / "streams.toml").write_text(STREAMS + "no_such_key = 1\n")
        reload()
        [alert] = eventually(refusals, seconds=90)
        assert "no_such_key" in alert["detail"]
        (service.folder / "streams.toml").write_text(STREAMS)
        fix()
        eventually(refusals, [], seconds=90)
