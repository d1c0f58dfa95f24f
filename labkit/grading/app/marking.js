// The server renders every page. This script posts forms, swaps pages in, and binds keys.
// Actions run through one queue, so a key pressed during a request applies to its result.
"use strict";

const ROOT = new URL(".", document.currentScript.src).pathname;
const RETRY_MS = 1000;
const AUTOSAVE_MS = 800;
const TEXT_FIELD = "textarea, input:not([type=checkbox], [type=hidden])";

let queue = Promise.resolve();
let queueLength = 0;
let errorCount = 0;
let autosaveTimer;
let typeahead = null; // keys pressed while the next page loads

// An error cancels the actions behind it, so that nobody moves on without seeing it.
function enqueue(action) {
  const initialErrorCount = errorCount;
  queueLength += 1;
  document.documentElement.ariaBusy = "true";
  queue = queue
    .then(() => errorCount === initialErrorCount && action())
    .catch((error) => {
      errorCount += 1;
      typeahead = null;
      showStatus(error.message, true);
    })
    .finally(() => (document.documentElement.ariaBusy = String(--queueLength > 0)));
}

function showStatus(text, isError = false) {
  const status = document.getElementById("status");
  status.textContent = text;
  status.classList.toggle("error", isError);
}

function getCookie(name) {
  return document.cookie.match(`(?:^|; )${name}=([^;]*)`)?.[1];
}

function setCookie(name, value, attributes = "") {
  document.cookie = `${name}=${encodeURIComponent(value)}; path=${ROOT}; samesite=strict${attributes}`;
}

// Repeating a save is harmless: two equal marks do not conflict. Repeating an undo is not.
async function sendRequest(url, options, canRetry = true) {
  for (;;) {
    let response, text;
    try {
      response = await fetch(url, options);
      text = await response.text();
    } catch {
      showStatus("The server does not answer. Start labkit mark again, and keep this page open.", true);
      if (!canRetry) throw new Error("The server did not answer. Check the mark before you undo again.");
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      continue;
    }
    if (response.ok) return { text, url: response.url };
    throw new Error(options ? `Not saved. ${text}` : text);
  }
}

async function fetchPage(url) {
  const response = await sendRequest(url);
  const page = new DOMParser().parseFromString(response.text, "text/html");
  formatTimes(page);
  return { page, url: response.url };
}

function formatTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

async function showPage(target, isNewEntry = true) {
  const { page, url } = await fetchPage(target);
  document.title = page.title;
  document.body.replaceWith(page.body);
  if (isNewEntry && url !== location.href) history.pushState(null, "", url);
  scrollTo(0, 0);
  focusAnswer();
}

function focusAnswer() {
  document.activeElement.blur();
  document.getElementById("answer")?.focus({ preventScroll: true });
}

function isEdited(field) {
  return field.value !== (field.dataset.saved ?? field.defaultValue);
}

// Replace what a save can change. Text fields keep what has been typed since, and the cursor.
async function refreshPage() {
  const { page } = await fetchPage(location.href);
  const focused = document.activeElement;
  const selection = [focused.selectionStart, focused.selectionEnd];
  const typed = new Map();
  for (const field of document.querySelectorAll(`[data-live] :is(${TEXT_FIELD})`)) {
    const isTyping = field === focused && !field.form.matches("[data-explicit]");
    const current = page.getElementById(field.id);
    if (isEdited(field) || (isTyping && current?.value === field.value.trim())) typed.set(field.id, field);
  }
  for (const region of document.querySelectorAll("[data-live]")) {
    const { scrollTop } = region;
    const openIds = [...region.querySelectorAll("details[id][open]")].map((details) => details.id);
    const excluded = [...region.querySelectorAll("[name=target][type=checkbox]:not(:checked)")];
    const replacement = page.getElementById(region.id);
    for (const id of openIds) page.getElementById(id)?.setAttribute("open", "");
    for (const { id } of excluded) page.getElementById(id)?.removeAttribute("checked");
    region.replaceWith(replacement);
    replacement.scrollTop = scrollTop;
  }
  for (const [id, field] of typed) {
    const current = document.getElementById(id);
    if (!current) continue;
    if (!isEdited(field)) current.dataset.saved = field.value;
    current.value = field.value;
  }
  const current = focused.id && document.getElementById(focused.id);
  if (current) current.focus({ preventScroll: true });
  else focusAnswer();
  if (current && selection[0] != null) current.setSelectionRange(...selection);
  filterComments();
}

async function saveForm(form, overrides = {}) {
  const body = new URLSearchParams(new FormData(form));
  const fields = [...form.querySelectorAll(TEXT_FIELD)];
  const values = fields.map((field) => field.value);
  // Typed points replace the items; otherwise the server adds the items up.
  if (fields.some((field) => field.name === "points" && isEdited(field))) body.delete("item");
  for (const [name, value] of Object.entries(overrides)) {
    body.delete(name);
    for (const item of [value ?? ""].flat()) body.append(name, item);
  }
  await sendRequest(ROOT + form.dataset.post, { method: "POST", body });
  fields.forEach((field, index) => (field.dataset.saved = values[index]));
  await refreshPage();
  showStatus("✓ Saved");
}

async function saveEditedForms() {
  clearTimeout(autosaveTimer);
  const fields = document.querySelectorAll(`form[data-post]:not([data-explicit]) :is(${TEXT_FIELD})`);
  for (const { id } of fields) {
    const field = document.getElementById(id);
    if (field?.matches(":enabled") && isEdited(field)) await saveForm(field.form);
  }
}

// A rejected edit stops the first attempt to leave, so that it is not lost unnoticed.
async function navigate(url) {
  const wasRejected = document.getElementById("status").matches(".error");
  await saveEditedForms().catch((error) => wasRejected || Promise.reject(error));
  await showPage(url);
}

async function toggleItem(checkbox, checked) {
  checkbox.checked = checked;
  const item = new FormData(checkbox.form).getAll("item");
  await saveForm(checkbox.form, { points: "", item }).finally(() => (checkbox.checked = checkbox.defaultChecked));
}

function filterComments() {
  const field = document.getElementById("comment");
  const query = field && field === document.activeElement ? getUnfinishedLine(field) : "";
  for (const button of document.querySelectorAll("#comments button")) {
    button.hidden = !button.value.toLowerCase().includes(query.toLowerCase());
  }
}

function getUnfinishedLine(field) {
  return field.value.split("\n").at(-1).trim();
}

const ACTIONS = {
  zero: () => saveForm(document.getElementById("mark"), { points: 0, item: [] }),
  reuse(button, form) {
    const { points, comment, items } = JSON.parse(button.dataset.mark);
    return saveForm(form, { points, comment, item: items });
  },
  comment(button) {
    const field = document.getElementById("comment");
    const lines = field.value.split("\n");
    if (button.value.toLowerCase().includes(getUnfinishedLine(field).toLowerCase())) lines.pop();
    field.value = [...lines, button.value].join("\n");
    return saveForm(field.form).then(focusAnswer);
  },
  async undo() {
    await saveEditedForms().catch(() => {});
    const { text } = await sendRequest(`${ROOT}undo`, { method: "POST" }, false);
    await showPage(text ? ROOT + text : location.href);
    showStatus("✓ Undone");
  },
  names() {
    setCookie("names", getCookie("names") === "shown" ? "hidden" : "shown");
    return navigate(location.href);
  },
  rename() {
    document.getElementById("sign-in").showModal();
    document.querySelector("#sign-in input").select();
  },
};

// A queued action may run after its form was replaced by a newer rendering.
function findCurrentForm(element) {
  return element.form && document.getElementById(element.form.querySelector(TEXT_FIELD).id)?.form;
}

function activateElement(element) {
  if (!element || element.matches(":disabled")) return undefined;
  if (element.dataset.action) return ACTIONS[element.dataset.action](element, findCurrentForm(element));
  if (element.href) return navigate(element.href);
  if (element.name === "item") return toggleItem(element, !element.checked);
  element.click();
  return element.parentElement.scrollIntoView({ block: "nearest" });
}

function focusField(field) {
  field.focus();
  if (field.matches("textarea")) field.setSelectionRange(field.value.length, field.value.length);
  else field.select();
}

function findShortcut(key) {
  return document.querySelector(`[data-key="${CSS.escape(key)}"]`);
}

function pressShortcut(key) {
  const element = findShortcut(key);
  if (!element) return;
  // The keys that follow are text, so the field takes them even while a save is under way.
  if (element.matches(TEXT_FIELD)) return focusField(element);
  if (!element.href) return enqueue(() => activateElement(findShortcut(key)));
  typeahead = [];
  enqueue(async () => {
    const keys = typeahead;
    await activateElement(findShortcut(key));
    typeahead = null;
    keys.forEach(replayKey);
  });
}

function replayKey(key) {
  const field = document.activeElement;
  if (typeahead) typeahead.push(key);
  else if (!field.matches(TEXT_FIELD)) pressShortcut(key.toLowerCase());
  else if (key.length === 1) document.execCommand("insertText", false, key);
  else if (key === "Escape" || key === "Enter") focusAnswer();
}

document.addEventListener("keydown", (event) => {
  const { target } = event;
  const key = event.key.toLowerCase();
  const hasModifier = event.ctrlKey || event.metaKey;
  if (target.closest("dialog") || event.isComposing) return;
  if (typeahead && !hasModifier && !event.altKey) {
    event.preventDefault();
    typeahead.push(event.key);
    return;
  }
  if (target.matches(TEXT_FIELD)) {
    const isConfirmed = key === "enter" && (hasModifier || target.matches("input"));
    if (target.form.matches("[data-explicit]") ? key === "escape" : key === "escape" || isConfirmed) {
      event.preventDefault();
      focusAnswer();
      enqueue(saveEditedForms);
    }
    return;
  }
  if (event.altKey || (hasModifier && key !== "z") || (event.repeat && !key.startsWith("arrow"))) return;
  if (key === "enter" && target.matches("a, button, summary")) return;
  if (findShortcut(key)) event.preventDefault();
  pressShortcut(key);
});

document.addEventListener("click", (event) => {
  const element = event.target.closest("[data-action], a:not([target])");
  if (!element || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (element.href && !element.href.startsWith(location.origin + ROOT)) return;
  event.preventDefault();
  enqueue(() => activateElement(element));
});

document.addEventListener("change", ({ target }) => {
  const { id, checked } = target;
  if (target.name === "item") enqueue(() => toggleItem(document.getElementById(id), checked));
  else if (target.name === "target" && checked) enqueue(() => saveForm(findCurrentForm(target)));
});

document.addEventListener("input", ({ target }) => {
  if (!target.matches(TEXT_FIELD)) return;
  filterComments();
  clearTimeout(autosaveTimer);
  // Half of a number is another number, so points are saved only when the field is left.
  if (target.matches("textarea")) autosaveTimer = setTimeout(enqueue, AUTOSAVE_MS, saveEditedForms);
});

document.addEventListener("focusout", ({ target, relatedTarget }) => {
  // Points wait for their reason, and a click in the same form saves it anyway.
  if (target.matches(TEXT_FIELD) && relatedTarget?.form !== target.form) enqueue(saveEditedForms);
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method === "dialog") {
    setCookie("marker", form.elements.marker.value.trim(), "; max-age=31536000");
    enqueue(() => navigate(location.href));
  } else {
    event.preventDefault();
    enqueue(() => saveForm(form));
  }
});

addEventListener("popstate", () => enqueue(() => showPage(location.href, false)));
addEventListener("beforeunload", (event) => {
  const fields = document.querySelectorAll(`[data-live] :is(${TEXT_FIELD})`);
  if (queueLength || [...fields].some(isEdited)) event.preventDefault();
});

formatTimes(document);
focusAnswer();
if (!getCookie("marker")) ACTIONS.rename();
