"""An HTTP client for an API server, from a kubeconfig or the pod's own ServiceAccount."""

import asyncio
import json
import os
import ssl
from collections.abc import AsyncGenerator
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import httpx2
import yaml
from lightkube.config.client_adapter import user_auth, verify_cluster
from lightkube.config.kubeconfig import DEFAULT_KUBECONFIG, KubeConfig, SingleConfig
from lightkube.config.models import User, UserExec
from lightkube.core.exceptions import ConfigError

from domain.errors import SourceUnavailable
from domain.text import decoded
from domain.wording import clipped
from infra.settings.kubernetes import ClusterSettings

_INCOMPLETE = (LookupError, TypeError, AttributeError)
_UNUSABLE = (ConfigError, OSError, ValueError)


def connect(settings: ClusterSettings) -> httpx2.AsyncClient:
    try:
        config = _kubeconfig(settings).get(settings.context)
        assert config
        user = config.user or User()
        if user.token_file:
            user.token_file = str(config.abs_file(user.token_file))
        tls = verify_cluster(config.cluster, user, config.abs_file)
        return httpx2.AsyncClient(
            base_url=config.cluster.server,
            verify=tls,
            auth=_ExecPlugin(user.exec, config, tls) if user.exec else user_auth(user),
            # Inside a cluster, a proxy for the way out must not get the API server's traffic.
            trust_env=config.fname is not None,
            timeout=None,
        )
    except yaml.YAMLError:  # its message quotes the file
        raise SourceUnavailable("the kubeconfig is not valid YAML") from None
    except _INCOMPLETE as error:
        raise SourceUnavailable(f"the kubeconfig is incomplete: {error}") from None
    except _UNUSABLE as error:
        raise SourceUnavailable(f"the kubeconfig cannot be used: {error}") from None


def kubeconfig_names(settings: ClusterSettings) -> tuple[list[str], list[str]]:
    """Those of the chosen context and its cluster, and those that lead to other servers."""
    # `connect` tells what is wrong with the file.
    with suppress(yaml.YAMLError, *_INCOMPLETE, *_UNUSABLE):
        whole = _kubeconfig(settings)
        chosen = settings.context or whole.current_context or ""
        own, servers = (
            whole.contexts[chosen].cluster,
            {k: v.server for k, v in whole.clusters.items()},
        )
        others = {
            k: v.cluster
            for k, v in whole.contexts.items()
            if servers.get(v.cluster) != servers[own]
        }
        return [str(chosen), str(own)], [*map(str, others), *map(str, others.values())]
    return [], []


def usual_namespace(settings: ClusterSettings) -> str | None:
    """The one that the chosen context names. `connect` tells what is wrong with the file."""
    with suppress(yaml.YAMLError, *_INCOMPLETE, *_UNUSABLE):
        whole = _kubeconfig(settings)
        return whole.contexts[settings.context or whole.current_context or ""].namespace or None
    return None


def _kubeconfig(settings: ClusterSettings) -> KubeConfig:
    if not (settings.kubeconfig or settings.context) and "KUBERNETES_SERVICE_HOST" in os.environ:
        return KubeConfig.from_service_account()
    default = (os.environ.get("KUBECONFIG") or DEFAULT_KUBECONFIG).split(os.pathsep)
    paths = [settings.kubeconfig] if settings.kubeconfig else [Path(one) for one in default if one]
    paths = [one.expanduser() for one in paths]
    paths = [one for one in paths if one.is_file()] or paths[:1]
    files = [(yaml.safe_load(decoded(one.read_bytes())), one) for one in paths]
    # As kubectl merges several: the first to name a thing counts.
    current = next(filter(None, (one.get("current-context") for one, _ in files)), None)
    whole = {
        part: [entry for one, _ in reversed(files) for entry in one.get(part) or ()]
        for part in ("clusters", "contexts", "users")
    }
    chosen = settings.context or current
    homes = (at for one, at in files for c in one.get("contexts") or () if c["name"] == chosen)
    return KubeConfig.from_dict(whole | {"current-context": current}, next(homes, paths[0]))


class _ExecPlugin(httpx2.Auth):
    """lightkube's own refuses the v1 protocol, and runs the plugin once for each request."""

    def __init__(self, plugin: UserExec, config: SingleConfig, tls: ssl.SSLContext) -> None:
        self._tls = tls
        self._plugin = plugin
        self._command = config.abs_file(plugin.command) if "/" in plugin.command else plugin.command
        self._login: dict[str, Any] | None = None
        self._running = asyncio.Lock()

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        refused = None
        for _ in range(2):
            async with self._running:
                if self._login is None or self._login is refused:
                    self._login = await self._log_in()
                refused = self._login
            if token := refused.get("token"):
                request.headers["Authorization"] = f"Bearer {token}"
            else:
                # A connection that is kept would go on showing a certificate that has expired.
                request.headers["Connection"] = "close"
            if (yield request).status_code != 401:
                return

    async def _log_in(self) -> dict[str, Any]:
        plugin = self._plugin
        asked = {"apiVersion": plugin.apiVersion, "kind": "ExecCredential"}
        variables = {one.name: one.value for one in plugin.env or ()}
        variables["KUBERNETES_EXEC_INFO"] = json.dumps(asked | {"spec": {"interactive": False}})
        process = await asyncio.create_subprocess_exec(
            self._command,
            *plugin.args or (),
            env=os.environ | variables,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            answer, complaint = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        try:
            login = dict(json.loads(answer)["status"])
            if "clientCertificateData" in login or not login.get("token"):
                with NamedTemporaryFile("w") as file:  # ssl reads only files
                    file.write(f"{login['clientCertificateData']}\n{login['clientKeyData']}")
                    file.flush()
                    self._tls.load_cert_chain(file.name)
            return login
        except (ValueError, LookupError, TypeError, ssl.SSLError):
            said = clipped(decoded(complaint), 2000) or "it printed none"
            raise SourceUnavailable(
                f"{plugin.command} gave no token or certificate: {said}"
            ) from None
