"""A test double for whatever takes the Watchdog's alarms and heartbeats."""

from tests.doubles.server import Double, Response
from tests.world import until


class Pager(Double):
    @property
    def settings(self):
        return {"interval": "1s", "alarm_url": f"{self.url}/alarm", "heartbeat_url": f"{self.url}/beat"}

    def handle(self, request):
        return Response(b"ok")

    @property
    def alarms(self):
        return [request.data for request in self.log if request.path == "/alarm"]

    def heard(self, problem):
        return [alarm["state"] for alarm in self.alarms if alarm["problem"] == problem]

    def await_patrols(self, count):
        def beats():
            return sum(request.path == "/beat" for request in self.log)

        wanted = beats() + count
        until(lambda: beats() >= wanted)
