"""An HTTP server that keeps every request, as the target of actions and of trace exports."""

from testsupport.http import LocalServer


class Receiver(LocalServer):
    """`reply(call)` gives the answer, in any form that `LocalServer` takes."""

    def __init__(self):
        super().__init__()
        self.calls = []
        self.reply = lambda call: 200

    def respond(self, call):
        self.calls.append(call)
        return self.reply(call)

    def calls_for(self, incident_id):
        return [call for call in self.calls if call.json["incident_id"] == incident_id]
