// The server draws every page. This adds the session's token to requests, and keeps live pages fresh.
"use strict";

const REFRESH_MS = 5000;
const UNREACHABLE = "The Router does not answer. This page may be out of date.";

/** @typedef {{ token: string, name: string }} Session */
/** @typedef {() => Promise<void>} Retry */

/**
 * An element that the server is known to have drawn.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} page
 */
function element(selector, kind, page = document) {
  const found = page.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @param {string} selector */
const has = (selector) => document.querySelector(selector) !== null;
const main = () => element("#main", HTMLElement);
const signInDialog = () => element("dialog#sign-in", HTMLDialogElement);
/** @returns {Session | null} */
const session = () => JSON.parse(localStorage.getItem("session") ?? "null");
/**
 * What to do again once the operator has signed in.
 * @type {Retry | null}
 */
let interrupted = null;

/**
 * @param {"#alert" | "#refusal"} where
 * @param {string} message
 */
function tell(where, message) {
  const notice = element(where, HTMLElement);
  notice.textContent = message;
  notice.hidden = !message;
}

/** @param {Session | null} value */
function keepSession(value) {
  localStorage.setItem("session", JSON.stringify(value));
  element("#account", HTMLElement).textContent = value ? `Sign out ${value.name}` : "Sign in";
}

/**
 * @param {string} url
 * @param {RequestInit} options
 */
async function ask(url, options = {}) {
  const token = session()?.token;
  return fetch(url, { headers: token ? { Authorization: `Session ${token}` } : {}, ...options });
}

/** @param {Response} response */
async function read(response) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { page, problem: (page.getElementById("problem") ?? page.body).textContent };
}

/** @param {Document} page */
function show(page) {
  const scrolled = [...document.querySelectorAll(".table")].map((table) => table.scrollLeft);
  for (const part of ["#main", "header nav"]) element(part, Element).replaceWith(element(part, Element, page));
  document.querySelectorAll(".table").forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0));
  document.title = page.title;
  tell("#alert", "");
  prepareEditor();
}

/** @param {Retry | null} thenDo */
function askToSignIn(thenDo) {
  keepSession(null);
  interrupted = thenDo;
  tell("#refusal", "");
  signInDialog().showModal();
}

/**
 * Draws this page again, unless `mayShow` has changed its mind by then.
 * @param {() => boolean} mayShow
 * @returns {Promise<void>}
 */
async function reload(mayShow = () => true) {
  const response = await ask(location.href);
  const { page, problem } = await read(response);
  if (response.status >= 500 && has("#main[data-live]")) return tell("#alert", problem);
  if (mayShow()) show(page);
  if (response.status === 401) askToSignIn(reload);
}

/**
 * @param {HTMLFormElement} form
 * @returns {Promise<void>}
 */
async function send(form) {
  const body = new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, String(value)]));
  const response = await ask(form.action, { method: "POST", body });
  const { page, problem } = await read(response);
  if (response.status === 401) return askToSignIn(() => send(form));
  if (!response.ok) return tell("#alert", problem);
  if (response.redirected) history.replaceState(null, "", response.url);
  show(page);
  element(has("[data-focus]") ? "[data-focus]" : "#main", HTMLElement).focus();
  selectFault();
}

/** @param {string | undefined} way The value of the button that was pressed. */
async function signIn(way) {
  const [name, secret] = [element("input#name", HTMLInputElement), element("input#secret", HTMLInputElement)];
  const response = await fetch(`/session?${new URLSearchParams({ name: name.value })}`, {
    method: "POST",
    headers: way === "secret" ? { Authorization: `Bearer ${secret.value.trim()}` } : {},
  });
  if (response.status === 401 && way === "kerberos") {
    return tell("#refusal", "No ticket was accepted. The Router needs a keytab, and this browser must trust its host.");
  }
  if (!response.ok) return tell("#refusal", (await read(response)).problem);
  keepSession(await response.json());
  secret.value = "";
  signInDialog().close();
  await interrupted?.();
}

async function signOut() {
  const ending = ask("/session", { method: "DELETE" });
  keepSession(null);
  await ending;
  location.reload();
}

function prepareEditor() {
  if (!has("textarea#draft")) return;
  const [draft, lines] = [element("#draft", HTMLTextAreaElement), element("#lines", HTMLElement)];
  const number = () => {
    const numbers = draft.value.split("\n").map((_, index) => index + 1);
    lines.textContent = numbers.join("\n") + "\n\n";
  };
  number();
  draft.addEventListener("scroll", () => (lines.scrollTop = draft.scrollTop));
  draft.addEventListener("input", () => {
    number();
    // Only what was reviewed can be applied.
    if (has("#apply")) element("#review", Element).remove();
  });
}

function selectFault() {
  if (!has("#fault[data-line]")) return;
  const [draft, line] = [element("#draft", HTMLTextAreaElement), Number(element("#fault", HTMLElement).dataset.line)];
  const lines = draft.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  draft.focus();
  draft.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
  draft.scrollTop = (line - 5) * parseFloat(getComputedStyle(draft).lineHeight);
}

/** @param {Element} field */
function isEdited(field) {
  if (field instanceof HTMLSelectElement) {
    const drawn = [...field.options].findIndex((option) => option.defaultSelected);
    return field.selectedIndex !== Math.max(drawn, 0);
  }
  return field instanceof HTMLInputElement && field.value !== field.defaultValue;
}

/** Whether drawing the page again would take nothing from its reader. */
function isAtRest() {
  const focus = document.activeElement;
  return (
    has("#main[data-live]") &&
    !document.hidden &&
    !signInDialog().open &&
    (focus === document.body || focus === main()) &&
    getSelection()?.isCollapsed !== false &&
    ![...document.querySelectorAll("main input, main select")].some(isEdited)
  );
}

const unreachable = () => tell("#alert", UNREACHABLE);

async function keepFresh() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (isAtRest()) await reload(isAtRest).catch(unreachable);
  }
}

document.addEventListener("submit", (event) => {
  const [form, way] = [event.target, event.submitter?.getAttribute("value") ?? undefined];
  if (!(form instanceof HTMLFormElement) || form.method === "get" || way === "cancel") return;
  event.preventDefault();
  if (form.method === "dialog") signIn(way).catch((error) => tell("#refusal", error.message));
  else send(form).catch(unreachable);
});
element("#account", HTMLElement).addEventListener("click", () => {
  if (session()) signOut().catch(unreachable);
  else askToSignIn(has("[data-unsigned]") ? reload : null);
});

keepSession(session());
prepareEditor();
if (has("[data-unsigned]")) {
  main().hidden = Boolean(session());
  reload().catch(unreachable);
}
keepFresh();
