"""An HTTP client for an API server, from a kubeconfig or the pod's own ServiceAccount."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator
from contextlib import suppress
from pathlib import Path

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
        return httpx2.AsyncClient(
            base_url=config.cluster.server,
            verify=verify_cluster(config.cluster, user, config.abs_file),
            auth=_ExecPlugin(user.exec, config) if user.exec else user_auth(user),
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


def _kubeconfig(settings: ClusterSettings) -> KubeConfig:
    if not (settings.kubeconfig or settings.context) and "KUBERNETES_SERVICE_HOST" in os.environ:
        return KubeConfig.from_service_account()
    default = (os.environ.get("KUBECONFIG") or DEFAULT_KUBECONFIG).split(os.pathsep)[0]
    path = (settings.kubeconfig or Path(default)).expanduser()
    return KubeConfig.from_dict(yaml.safe_load(decoded(path.read_bytes())), path)


class _ExecPlugin(httpx2.Auth):
    """lightkube's own refuses the v1 protocol, and runs the plugin once for each request."""

    def __init__(self, plugin: UserExec, config: SingleConfig) -> None:
        self._plugin = plugin
        self._command = config.abs_file(plugin.command) if "/" in plugin.command else plugin.command
        self._token: str | None = None
        self._running = asyncio.Lock()

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        refused = None
        for _ in range(2):
            async with self._running:
                if self._token in (None, refused):
                    self._token = await self._new_token()
            refused = self._token
            request.headers["Authorization"] = f"Bearer {self._token}"
            if (yield request).status_code != 401:
                return

    async def _new_token(self) -> str:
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
            return str(json.loads(answer)["status"]["token"])
        except (ValueError, LookupError, TypeError):
            said = clipped(decoded(complaint), 2000) or "it printed none"
            raise SourceUnavailable(f"{plugin.command} gave no token: {said}") from None
