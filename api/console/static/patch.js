// Brings part of the page in line with a newer copy, in place, so that focus, selection, typed
// text and opened sections survive. An element with an id only ever becomes its own newer self.

const READERS_ATTRIBUTES = new Set(["open", "aria-busy"]);
// A new button is deaf at first: Retry must not take a press meant for Cancel, nor the next
// review's Approve one meant for the last.
const ARRIVAL = { opacity: [0.3, 1], pointerEvents: ["none", "none"] };
const ARRIVAL_MILLIS = 600;
// A review is gone while a worker applies an edit, and must come back with what was typed in it.
const away = new Map();

export function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else if (!old.hasAttribute("data-keep") && !old.isEqualNode(fresh)) {
    patchAttributes(old, fresh);
    patchChildren(old, fresh);
  }
}

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_ATTRIBUTES.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function patchChildren(old, fresh) {
  const spare = new Map();
  for (const child of [...old.childNodes]) {
    if (isGap(child)) child.remove();
    else spare.set(keyOf(child), [...(spare.get(keyOf(child)) ?? []), child]);
  }
  const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  // What is gone goes first: an element that has to move loses the focus.
  for (const child of [...spare.values()].flat()) {
    child.remove();
    if (child.hasAttribute?.("data-returns")) away.set(keyOf(child), child);
  }

  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept && kept === next) next = next.nextSibling;
    else if (kept) old.insertBefore(kept, next);
    if (kept) patch(kept, child);
    else arrive(old, child, next);
  }
}

function arrive(parent, fresh, next) {
  const known = away.get(keyOf(fresh));
  if (known) patch(known, fresh);
  const node = parent.insertBefore(known ?? fresh, next);
  node.querySelectorAll?.("button").forEach((one) => one.animate(ARRIVAL, ARRIVAL_MILLIS));
}

const isGap = (node) => node.nodeType === Node.TEXT_NODE && !node.nodeValue.trim();
const keyOf = (node) => (isGap(node) ? null : `${node.nodeName}#${node.getAttribute?.("id")}`);
