// Keeps a page current by fetching it again. The server alone turns text into markup.

import { patch } from "./patch.js";

const PATIENCE = 10_000;
const PAUSE = 250;
// A costly search, or a server in a storm, is polled less: it rests this many times as long.
const REST = 20;
const LONGEST_REST = 10_000;
const UNITS = [["d", 86_400], ["h", 3600], ["min", 60]];

const connection = document.getElementById("connection");
const pause = (millis) => new Promise((resume) => setTimeout(resume, millis));
let turn = Promise.resolve();
let next = null;
let restUntil = 0;

// Resolves once the page shows the state at the time of the call, or has failed to.
export function refresh() {
  if (next) return next;
  next = turn.then(async () => {
    next = null;
    restUntil = Infinity;
    const began = performance.now();
    showConnection(await load().catch(() => "Reconnecting…"));
    restUntil = began + Math.min((performance.now() - began) * REST, LONGEST_REST);
  });
  turn = next.then(() => pause(PAUSE));
  return next;
}

export function refreshEvery(millis) {
  const whenSeen = () => document.hidden || refresh();
  setInterval(() => performance.now() < restUntil || whenSeen(), millis);
  document.addEventListener("visibilitychange", whenSeen);
  released().then(() => showAges(document));
  showConnection();
}

export function showConnection(trouble) {
  const text = trouble ?? "Live";
  if (connection.textContent !== text) connection.textContent = text;
  connection.classList.toggle("lost", Boolean(trouble));
}

// Resolves to what is wrong, if anything is.
async function load() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE) });
  const text = await response.text();
  if (response.redirected) return "Signed out: reload";
  if (response.status === 404) return "No longer stored";
  const fresh = new DOMParser().parseFromString(text, "text/html");
  const main = fresh.getElementById("main");
  if (!response.ok || !main) return "Reconnecting…";

  await released();
  showAges(fresh);
  document.title = fresh.title;
  patch(document.getElementById("main"), main);
  // Another tab may have signed in as someone else.
  const [shown, caller] = [document, fresh].map((page) => page.getElementById("caller"));
  if (shown && caller) patch(shown, caller);
}

// A button that moves between press and release is never clicked.
async function released() {
  const latest = performance.now() + PATIENCE;
  while (document.querySelector(":active") && performance.now() < latest) await pause(50);
}

function showAges(page) {
  for (const time of page.querySelectorAll("time[data-relative]")) {
    const seconds = (Date.now() - Date.parse(time.dateTime)) / 1000;
    const [unit, length] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
    const amount = `${Math.round(Math.abs(seconds) / length)} ${unit}`;
    if (!unit) time.textContent = seconds > -5 ? "just now" : "in under a minute";
    else time.textContent = seconds > 0 ? `${amount} ago` : `in ${amount}`;
  }
}
