"""Fetches the programs that the tests run, so that no test's time limit pays for it."""

import os
import sys
from functools import partial

from cli.local.children import CannotStart
from cli.local.jaeger import JAEGER
from cli.local.programs import Program, fetch, find
from cli.local.prometheus import PROMETHEUS
from cli.local.redis import REDIS
from testsupport import separate

COMPOSE = Program(names=("docker-compose",), conda_spec="docker-compose", advice="Docker Compose")
KUBERNETES = Program(
    names=("kube-apiserver",),
    conda_spec="kubernetes-server",
    advice="kube-apiserver, kube-controller-manager and kube-scheduler, in one folder",
)
KUBECTL = Program(names=("kubectl",), conda_spec="kubernetes-client", advice="kubectl")
HELM = Program(names=("helm",), conda_spec="kubernetes-helm", advice="Helm")
MYSQL = Program(names=("mysqld",), conda_spec="mysql-server", advice="MySQL")
ETCD = Program(names=("etcd",), conda_spec="etcd", advice="etcd")


def main():
    try:
        find(REDIS)
    except CannotStart as error:
        sys.exit(f"The tests need Redis: {error}")
    # Only conda-forge's Redis is sure to be new enough for the JSON and Search modules.
    others = [JAEGER, PROMETHEUS, COMPOSE, KUBERNETES, KUBECTL, ETCD, HELM]
    fetchers = [
        partial(fetch, REDIS),
        partial(fetch, MYSQL),
        *(partial(find, other) for other in others),
    ]
    for get in [*fetchers, separate.dbt, separate.oidc_provider]:
        try:
            get()
        except CannotStart as error:
            if os.environ.get("CI"):
                sys.exit(str(error))
            print(f"Some tests will be skipped: {error}")


if __name__ == "__main__":
    main()
