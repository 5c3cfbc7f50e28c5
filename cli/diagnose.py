"""`tocsin diagnose`: what is broken in the live cluster, with no Redis and no settings."""

import asyncio
import re
from contextlib import aclosing

import click

from cli import printing
from cli.bundles.reading import RecordedIncident, subject_of
from cli.options import as_json
from diagnosis.causes import Cause, causes_in
from domain.clock import stamp
from domain.errors import BadInput
from domain.fault_names import fault_name
from domain.incidents import Incident
from domain.labels import WHOLE_CLUSTER
from evidence.kubernetes.connecting import usual_namespace
from evidence.kubernetes.live import LiveCluster
from evidence.kubernetes.locating import labels_for
from incidents.offline import OfflineRunner
from infra.settings import Settings, load_settings
from infra.settings.kubernetes import KubernetesSettings

_MOST_STEPS = 3
_NAME = re.compile(r"(?:[\w.-]{1,253}/)?\w[\w.-]{0,252}")


@click.command("diagnose")
@click.argument("name", required=False)
@click.option("--namespace", "-n", help="By default, the context's, or else all of them.")
@click.option("--context", help="The kubeconfig's context. By default, the current one.")
@as_json
def command(name: str | None, namespace: str | None, context: str | None, as_json: bool) -> None:
    """Find what is broken in the cluster of the present kubeconfig. Nothing is changed.

    NAME is a workload, pod, Service, node or other object, or KIND/NAME. Any other sources in the
    settings are read too.
    """
    if odd := [one for one in (name, namespace) if one and not _NAME.fullmatch(one)]:
        raise BadInput(f"{odd[0][:80]!r} is no name of a Kubernetes object")
    settings = load_settings()
    own = settings.kubernetes or KubernetesSettings()
    own = own.model_copy(update={"context": context or own.context, "clusters": {}})
    settings = settings.model_copy(update={"kubernetes": own})
    incident = asyncio.run(_diagnose(settings, own, name, namespace))
    causes = causes_in(incident["report"], incident["findings"]) if incident["report"] else []
    if as_json:
        printing.print_json({**incident, "causes": causes}, indent=None)
    else:
        _print(incident, causes)


async def _diagnose(
    settings: Settings, own: KubernetesSettings, name: str | None, namespace: str | None
) -> Incident:
    usual = usual_namespace(own)
    at = namespace or usual
    async with aclosing(LiveCluster(own)) as cluster:
        # A cluster that cannot be read must not pass for one in which nothing was found.
        await cluster.items("Pod", at or ("default" if name else None), "metadata.name=-")
        if namespace and await cluster.lacks_namespace(namespace):
            raise BadInput(f"there is no namespace {namespace}")
        found = await labels_for(cluster, name, namespace, usual or "default") if name else None
    if name and not found:
        # It may be a custom resource, or a service that only other sources know.
        bare = name.rpartition("/")[2]
        labels = {"namespace": at or "default", "service": bare, "name": bare}
    else:
        labels = found or ({"namespace": at} if at else WHOLE_CLUSTER)
    place = labels.get("namespace")
    title = " in ".join(filter(None, [name, place and f"namespace {place}"])) or "The cluster"
    subject = subject_of(RecordedIncident(title=title, labels=labels), stamp(), stamp())
    async with aclosing(OfflineRunner(settings)) as runner:
        return await runner.investigate(subject, None)


def _print(incident: Incident, causes: list[Cause]) -> None:
    console, report = printing.terminal(), incident["report"]
    assert report
    console.print(printing.one_line(incident["title"], "dim"))
    if len(causes) > 1:
        console.print(printing.one_line(f"{len(causes)} separate things are broken.", "bold"))
    elif not causes:
        console.print(printing.plain(report["summary"]))
    for cause in causes:
        where = cause["place"].get("namespace")
        where = f" in {where}" if where and where != incident["labels"].get("namespace") else ""
        console.print()
        console.print(printing.one_line(f"{fault_name(cause)}{where} ({cause['basis']})", "bold"))
        console.print(printing.plain(cause["summary"]))
        for number, step in enumerate(cause["steps"][:_MOST_STEPS], 1):
            # A command that is wrapped cannot be copied.
            console.print(printing.plain(f"  {number}. {step}"), soft_wrap=True)
    if report["unchecked"]:
        console.print()
    for gap in report["unchecked"]:
        console.print(printing.plain(f"Not checked: {gap}", "yellow"))
