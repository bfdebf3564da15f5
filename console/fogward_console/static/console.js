// Keeps a page up to date, and shows an action's question in a dialog.
// The server writes all HTML, and every page works without this script.
"use strict";

const REFRESH_MS = 3000;
const TYPING_MS = 200;
const MAX_FILE_LENGTH = 4000000; // the server takes 4 MiB
const PATIENCE_MS = 30000;

const view = document.getElementById("view");
const dialog = document.querySelector("dialog");
const offline = document.getElementById("offline");
let latestLoad = 0;
let typing;

// Changes `old` to be like `fresh`, in place, so that focus, scrolling and typing survive.
function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.isEqualNode(fresh) || old.matches("select:focus")) return;
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  let place = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const twin = twinOf(child, place);
    if (!twin) {
      old.insertBefore(child, place);
      continue;
    }
    removeUntil(place, twin);
    update(twin, child);
    place = twin.nextSibling;
  }
  removeUntil(place, null);
}

// The node from `place` on that stands for the same thing as `fresh`, if there is one.
function twinOf(fresh, place) {
  for (let node = place; node; node = node.nextSibling) {
    if (node.nodeName === fresh.nodeName && node.id === fresh.id) return node;
    if (!fresh.id) break;
  }
  return null;
}

function removeUntil(node, end) {
  while (node !== end) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

// Resolves to the page at `url`, or to null if the console gives none.
async function fetchPage(url, options = {}) {
  let page = null;
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const response = await fetch(url, { headers: { "X-Live": "1" }, signal, ...options });
    if (response.status === 401) location.reload(); // which leads to the sign-in page
    const html = new DOMParser().parseFromString(await response.text(), "text/html");
    if (html.getElementById("view")) page = { url: response.url, html };
  } catch {
    // The notice below says so.
  }
  offline.hidden = page !== null;
  return page;
}

function show({ url, html }) {
  latestLoad++;
  document.title = html.title;
  update(view, html.getElementById("view"));
  if (url !== location.href.split("#")[0]) history.replaceState(null, "", url);
}

async function load(url) {
  const number = ++latestLoad;
  const page = await fetchPage(url);
  if (page && number === latestLoad) show(page);
}

// Shows the answer to a question or an order: a form to fill in, or else the next page.
function showAnswer(page) {
  const form = page?.html.querySelector("form.question");
  if (form) {
    dialog.replaceChildren(form);
    if (!dialog.open) dialog.showModal();
    (form.querySelector("[autofocus]") ?? form.querySelector("select, [data-closes]")).focus();
    return;
  }
  dialog.close();
  if (!page) return;
  // An order that found the agent down has no page of its own to stay on.
  show(new URL(page.url).pathname.startsWith("/act/") ? { ...page, url: location.href } : page);
  view.querySelector("#outcome button")?.focus();
}

function filter(form) {
  clearTimeout(typing);
  const fields = [...new FormData(form)].filter(([, value]) => value);
  load(`${location.pathname}?${new URLSearchParams(fields)}`);
}

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[data-asks], a[data-stays], dialog a[data-closes]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if ("closes" in link.dataset) dialog.close();
  else if ("stays" in link.dataset) load(link.href);
  else showAnswer(await fetchPage(link.href));
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.id === "filters") {
    event.preventDefault();
    filter(form);
  } else if ("orders" in form.dataset) {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    const body = new URLSearchParams(new FormData(form));
    showAnswer(await fetchPage(form.action, { method: "POST", body }));
    form.ariaBusy = null;
  }
});

// A field marked `data-whole` takes a whole name, so it waits until that is typed.
for (const type of ["input", "change"]) {
  document.addEventListener(type, ({ target }) => {
    const waits = "whole" in target.dataset && target.value !== "";
    if (target.form?.id !== "filters" || waits !== (type === "change")) return;
    clearTimeout(typing);
    typing = setTimeout(filter, TYPING_MS, target.form);
  });
}

// A form takes a file as text, in the field that `data-fills` names.
document.addEventListener("change", async ({ target }) => {
  if (!target.dataset.fills) return;
  const text = (await target.files[0]?.text()) ?? "";
  const fits = String(new URLSearchParams({ text })).length < MAX_FILE_LENGTH;
  target.setCustomValidity(fits ? "" : "This file is too large for the console. Use the command.");
  target.form.elements[target.dataset.fills].value = text;
});

document.addEventListener("keydown", (event) => {
  const search = view.querySelector("input[type=search]");
  if (event.key === "/" && search && !dialog.open && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});

async function refresh() {
  if (view.dataset.live !== "yes" || document.hidden) return;
  const [number, url] = [latestLoad, location.href];
  const page = await fetchPage(url);
  if (page && number === latestLoad && url === location.href) show(page);
}

async function keepRefreshing() {
  await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

// The server writes times in the zone that this cookie names.
const zone = `fogward_zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}`;
if (!document.cookie.split("; ").includes(zone)) {
  document.cookie = `${zone}; path=/; max-age=31536000; samesite=lax`;
  if (!view.querySelector("form.question")) load(location.href);
}
document.documentElement.classList.add("scripted");
document.addEventListener("visibilitychange", refresh);
setTimeout(keepRefreshing, REFRESH_MS);
