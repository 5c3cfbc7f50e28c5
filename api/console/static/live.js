// Keeps a page current by fetching it again. The server alone turns text into markup.

import { patch } from "./patch.js";

const PATIENCE = 10_000;
const PAUSE = 250;
// A costly search, or a server in a storm, is polled less: it rests this many times as long.
const REST = 20;
const LONGEST_REST = 10_000;
const UNITS = [["d", 86_400], ["h", 3600], ["min", 60]];

const connection = document.getElementById("connection");
let wanted = false;
let running = null;
let restUntil = 0;

// Resolves once the page shows the state at the time of the call, or has failed to.
export function refresh() {
  wanted = true;
  running ??= (async () => {
    while (wanted) {
      wanted = false;
      const began = performance.now();
      await load();
      restUntil = began + Math.min((performance.now() - began) * REST, LONGEST_REST);
      if (wanted) await new Promise((resume) => setTimeout(resume, PAUSE));
    }
    running = null;
  })();
  return running;
}

export function refreshEvery(millis) {
  const whenSeen = () => document.hidden || refresh();
  setInterval(() => running || performance.now() < restUntil || whenSeen(), millis);
  document.addEventListener("visibilitychange", whenSeen);
  showAges(document);
  showConnection();
}

export function showConnection(trouble) {
  const text = trouble ?? "Live";
  if (connection.textContent !== text) connection.textContent = text;
  connection.classList.toggle("lost", Boolean(trouble));
}

async function load() {
  let response, text;
  try {
    response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE) });
    text = await response.text();
  } catch {
    return showConnection("Reconnecting…");
  }
  if (response.redirected) return showConnection("Signed out: reload");
  if (response.status === 404) return showConnection("No longer stored");
  if (!response.ok) return showConnection("Reconnecting…");

  const fresh = new DOMParser().parseFromString(text, "text/html");
  showAges(fresh);
  document.title = fresh.title;
  patch(document.getElementById("main"), fresh.getElementById("main"));
  showConnection();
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
