from tests.infra.notify.conftest import told
from tests.infra.notify.destinations import HANG, Destinations
from testsupport.waiting import wait_for


def test_a_notification_outlives_its_worker_and_redis_and_keeps_its_id(stack):
    with Destinations() as receiver:
        webhooks = {name: {"url": f"{receiver.url}/{name}"} for name in ("stuck", "well")}
        stack.start({"workers": {"lease": 1}, "notifications": {"webhooks": webhooks}})
        receiver.queue("/stuck", HANG)
        incident_id = stack.open()
        receiver.wait("/stuck")
        stack.until(incident_id, lambda i: any(d["ended_at"] for d in i["deliveries"]), "the other")

        stack.workers[0].kill()
        stack.redis.kill()
        stack.redis.start()
        stack.add_worker()
        wait_for(lambda: stack.http.get(f"/v1/incidents/{incident_id}").is_success, "the API")
        deliveries = told(stack, incident_id, 2)

        assert len({request.headers["webhook-id"] for request in receiver.sent("/stuck")}) == 1
        assert (len(receiver.sent("/stuck")), len(receiver.sent("/well"))) == (2, 1)
        assert [delivery["status"] for delivery in deliveries] == ["delivered"] * 2
        assert len(stack.events(incident_id, "notified")) == 2
