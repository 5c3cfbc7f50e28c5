import { refresh, refreshEvery } from "./live.js";

const filters = document.getElementById("filters");
let typing;

function filter() {
  const chosen = [...new FormData(filters)].filter(([, value]) => value.trim());
  history.replaceState(null, "", chosen.length ? `/?${new URLSearchParams(chosen)}` : "/");
  refresh();
}

filters.addEventListener("submit", (event) => {
  event.preventDefault();
  // Enter ends the typing, so that j and k move through what was found.
  filters.elements.q.blur();
  filter();
});
filters.addEventListener("input", (event) => {
  clearTimeout(typing);
  typing = setTimeout(filter, event.target.matches("select") ? 0 : 350);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") {
    if (event.target === filters.elements.q) {
      event.target.value = "";
      filter();
    }
    event.target.blur();
  }
  if (event.target.matches("input, select, textarea")) return;
  const links = [...document.querySelectorAll("a.incident")];
  const at = links.indexOf(document.activeElement);
  const target = { "/": filters.elements.q, j: links[at + 1], k: links[at - 1] }[event.key];
  if (!target) return;
  event.preventDefault();
  target.focus();
});

refreshEvery(2000);
// On a slow link, a filter can be changed before this script has arrived.
const asked = new URLSearchParams(location.search);
const isAsked = ([name, value]) => (asked.has(name) ? asked.getAll(name).includes(value) : !value);
if (![...new FormData(filters)].every(isAsked)) filter();
