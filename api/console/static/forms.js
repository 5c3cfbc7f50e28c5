// Sends a form marked data-json to its action as JSON.
//
//   name="report.summary"   nests
//   data-as="json|lines"    reads the text as JSON, or as a list of lines
//   data-cleared            is sent when emptied; a field left as it was served is never sent
//   data-needs="comment"    on a button: that field must be filled
//   data-only="report."     on a button: only the fields whose names start so are sent
//   data-edit               is sent by Approve, which then approves exactly what is shown;
//                           Reject sends those of the report
//   data-json="open"        goes to the incident that the answer names
//
// Not a module: a module runs after the buttons are shown, and would miss an early press. Should
// this never run, method="dialog" keeps the browser from posting the form itself.
"use strict";

const PATIENCE = 20_000;

// The fields marked data-edit that were typed in, including those whose review has since left.
const edits = new Set();
const parsed = new Promise((resume) => document.addEventListener("readystatechange", resume));
const refresh = () => import("./live.js").then((live) => live.refresh());

document.documentElement.classList.add("sends-forms");
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!("json" in form.dataset)) return;
  event.preventDefault();
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  await parsed;
  await send(form, event.submitter).finally(() => (form.ariaBusy = null));
});

document.addEventListener("input", ({ target }) => {
  if ("edit" in target.dataset) edits.add(target);
  if (target.name !== "arguments") return;
  const isEdited = target.value !== target.defaultValue;
  document.getElementById("edited").textContent = isEdited ? "Approve runs the edited arguments." : "";
});

async function send(form, button) {
  const outcome = form.querySelector("output[role=alert]");
  const opens = form.dataset.json === "open";
  outcome.textContent = "";
  showRefusal("");
  try {
    if (button?.value === "approve") refuseOverLostEdits(form);
    const sent = [...form.elements].filter((field) => field.name && isSent(field, button));
    const answer = await post(form.getAttribute("action"), bodyOf(form, button, sent));
    if (opens && !answer.id) throw new Error("Not done: a rule in the settings ignores this.");
    reset(form, sent);
    if (button?.value === "reject") edits.clear();
    if (opens) await leaveFor(`/incidents/${answer.id}`);
    else await refresh().catch(() => location.reload());
  } catch (error) {
    outcome.textContent = error.message;
    // Someone else may have decided first, and the refresh then takes this form away.
    if (error.cause === 409) await refresh().catch(() => {});
    if (!form.isConnected) showRefusal(error.message);
  }
}

// Once: the person has then seen that this is another question, and what they had typed.
function refuseOverLostEdits(form) {
  const gone = [...edits].filter((field) => !form.contains(field));
  gone.forEach((field) => edits.delete(field));
  const lost = gone.filter((field) => field.value !== field.defaultValue).map((field) => field.value);
  if (!lost.length) return;
  throw new Error(`Not done: the question has changed, and your edits do not apply to it. Read it before you press again. You had typed: ${lost.join(" ")}`);
}

// Only a reset makes a field follow the page's updates again. What was not sent is put back.
function reset(form, sent) {
  const isUnsent = (field) => field.matches("textarea") && field.value !== field.defaultValue;
  const typed = [...form.elements].filter((field) => isUnsent(field) && !sent.includes(field));
  const values = typed.map((field) => field.value);
  form.reset();
  typed.forEach((field, at) => (field.value = values[at]));
}

// The form stays busy until the page is back, or a double click would fork twice.
function leaveFor(url) {
  location.assign(url);
  return new Promise((resume) => addEventListener("pageshow", ({ persisted }) => persisted && resume()));
}

function showRefusal(text) {
  const refusal = document.getElementById("refusal");
  if (refusal) refusal.textContent = text;
  if (text) refusal?.scrollIntoView({ block: "nearest" });
}

function bodyOf(form, button, sent) {
  const needed = form.elements[button?.dataset.needs];
  if (needed && !needed.value.trim()) {
    needed.focus();
    throw new Error(`Write a ${needed.name} first.`);
  }
  const body = {};
  for (const field of sent) {
    const path = field.name.split(".");
    const last = path.pop();
    path.reduce((parent, name) => (parent[name] ??= {}), body)[last] = valueOf(field);
  }
  return "review" in form.dataset ? asDecision(form, body) : body;
}

function asDecision(form, body) {
  if (body.outcome) return { ...body, decision: "reject" };
  if (body.decision === "edit" && !body.report) throw new Error("The report has not been changed.");
  if (body.decision !== "approve" || !(body.report || "arguments" in body)) return body;
  if ("arguments" in body) {
    if (body.arguments?.constructor !== Object) throw new Error("The arguments must be a JSON object.");
    const proposed = Object.keys(JSON.parse(form.elements.arguments.defaultValue));
    body.without = proposed.filter((name) => !Object.hasOwn(body.arguments, name));
  }
  // An edit with no arguments at all would mend the report, and leave the action waiting.
  return { ...(form.dataset.review === "action" && { arguments: {} }), ...body, decision: "edit" };
}

function isSent(field, button) {
  if (field.type === "submit") return field === button;
  if (field.type === "radio") return field.checked;
  if (field.type === "hidden") return true;
  const only = button?.dataset.only;
  const takesEdit = button?.value === "approve" || (button?.value === "reject" && field.name.startsWith("report."));
  if (only ? !field.name.startsWith(only) : "edit" in field.dataset && !takesEdit) return false;
  if (field.value === field.defaultValue) return false;
  return field.required || field.value.trim() !== "" || "cleared" in field.dataset;
}

function valueOf(field) {
  const text = field.value.trim();
  if (field.required && !text) {
    field.closest("details")?.setAttribute("open", "");
    field.focus();
    throw new Error("This cannot be left empty.");
  }
  if (field.dataset.as === "lines") return text.split("\n").filter((line) => line.trim());
  if (field.dataset.as !== "json") return text || null;
  try {
    return JSON.parse(text, exactly);
  } catch (error) {
    field.focus();
    throw new Error(`That is not valid JSON: ${error.message}`);
  }
}

// A 64-bit id in an action's arguments must not be rounded on its way through a double.
function exactly(_, value, context) {
  if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  if (!context) throw new Error("this browser would round a long number");
  return JSON.rawJSON(context.source);
}

async function post(url, body) {
  const shown = document.getElementById("caller")?.dataset.name ?? "";
  const response = await fetch(url, {
    method: "POST",
    headers: { "Content-Type": "application/json", "Tocsin-Shown-Name": encodeURIComponent(shown) },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE),
  }).catch(() => {
    throw new Error("Tocsin did not answer, so this may or may not have arrived.");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  if (response.status === 401) throw new Error("You are signed out. Reload to sign in.");
  const detail = answer.detail ?? `the server answered ${response.status}`;
  throw new Error(`Not done: ${detail}`, { cause: response.status });
}
