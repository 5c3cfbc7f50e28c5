import { refresh, refreshEvery, showConnection } from "./live.js";

const RETRY = 2000;

const page = document.getElementById("incident");
let stream = null;

function listen() {
  stream?.close();
  // A browser has six connections to a host, and tabs in the background must not hold them all.
  if (document.hidden) return;
  stream = new EventSource(`${page.dataset.events}?follow=true`);
  stream.onopen = refresh;
  stream.onmessage = (event) => {
    if (Number(event.lastEventId) > Number(page.dataset.lastEvent)) refresh();
  };
  stream.onerror = ({ target }) => {
    showConnection("Reconnecting…");
    // The browser resumes a dropped stream from its last event, but gives up after a 502 or 503.
    if (target.readyState === EventSource.CLOSED) setTimeout(listen, RETRY);
    refresh();
  };
}

document.addEventListener("visibilitychange", listen);
listen();
// Repeats of an alert and retries of a notification leave no event.
refreshEvery(10_000);
