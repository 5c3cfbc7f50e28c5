"""A real Alertmanager."""

from contextlib import contextmanager

import yaml

from cli.local.children import Child, answers, free_ports
from testsupport.waiting import program


@contextmanager
def alertmanager(config, folder, group_by=("alertname",)):
    """Yields its address. It sends at once, whatever `config` says."""
    binary = program(
        "prometheus-alertmanager", "alertmanager", install="apt install prometheus-alertmanager"
    )
    config["route"] |= {"group_by": list(group_by), "group_wait": "0s", "group_interval": "1s"}
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command = [binary, f"--web.listen-address={address}", "--cluster.listen-address="]
    command += ["--config.file=alertmanager.yml", "--storage.path=data"]
    with Child("Alertmanager", command, folder=folder, grace=1) as child:
        child.wait_until(lambda: answers(f"http://{address}/-/ready"))
        yield address


def sending_to(url):
    hook = {"url": f"{url}/v1/webhooks/alertmanager"}
    return {"route": {"receiver": "t"}, "receivers": [{"name": "t", "webhook_configs": [hook]}]}
