"""Consumes the queue `emails`, one message at a time. It knows nothing of Tocsin."""

import json
import logging
import os
import time
from pathlib import Path

import pika
from prometheus_client import Counter, start_http_server

PORTS = json.loads(os.environ["PORTS"])
HANDLED = Counter("messages_handled", "Messages taken from a queue.", ["queue", "result"])
log = logging.getLogger("mailer")


def handle(channel, delivery, _, body):
    template = Path("receipt.txt").read_text()
    try:
        order = json.loads(body)
        letter = template.format(to=order["to"], sku=order["sku"])
    except Exception:
        log.exception("could not handle message %s, requeueing", delivery.delivery_tag)
        HANDLED.labels("emails", "failed").inc()
        time.sleep(0.5)
        channel.basic_nack(delivery.delivery_tag)
    else:
        log.info("sent a receipt of %s bytes", len(letter))
        HANDLED.labels("emails", "sent").inc()
        channel.basic_ack(delivery.delivery_tag)


def main():
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("pika").setLevel(logging.WARNING)
    name = {"connection_name": "mailer"}
    broker = pika.ConnectionParameters("127.0.0.1", PORTS["rabbitmq"], client_properties=name)
    channel = pika.BlockingConnection(broker).channel()
    channel.queue_declare("emails")
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("emails", handle)
    start_http_server(PORTS["mailer"], "127.0.0.1")
    log.info("consuming from emails")
    channel.start_consuming()


if __name__ == "__main__":
    main()
