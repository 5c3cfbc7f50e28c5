from contextlib import suppress

import psutil

from testsupport.waiting import wait_for


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until_gone(processes):
    assert processes
    wait_for(lambda: not any(map(is_alive, processes)), "every child to end", timeout=20)


def listening_hosts(processes):
    return {
        connection.laddr.ip
        for process in processes
        for connection in process.net_connections("inet")
        if not connection.raddr
    }
