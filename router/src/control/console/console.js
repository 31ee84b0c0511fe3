// The server draws every page. This adds the session's token to requests, and keeps live pages fresh.
"use strict";

const REFRESH_MS = 5000;
const UNREACHABLE = "The Router does not answer. This page may be out of date.";

const byId = (id) => document.getElementById(id);
const unsigned = () => document.querySelector("[data-unsigned]");
const session = () => JSON.parse(localStorage.getItem("session"));
/** What to do again once the operator has signed in. */
let interrupted = null;

function tell(id, message) {
  byId(id).textContent = message;
  byId(id).hidden = !message;
}

function keepSession(value) {
  localStorage.setItem("session", JSON.stringify(value));
  byId("account").textContent = value ? `Sign out ${value.name}` : "Sign in";
}

async function ask(url, options = {}) {
  const headers = session() ? { Authorization: `Session ${session().token}` } : {};
  return fetch(url, { headers, ...options });
}

async function read(response) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { page, problem: (page.getElementById("problem") ?? page.body).textContent };
}

function show(page) {
  const scrolled = [...document.querySelectorAll(".table")].map((table) => table.scrollLeft);
  byId("main").replaceWith(page.getElementById("main"));
  document.querySelector("header nav").replaceWith(page.querySelector("header nav"));
  document.querySelectorAll(".table").forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0));
  document.title = page.title;
  tell("alert", "");
  prepareEditor();
}

function askToSignIn(thenDo) {
  keepSession(null);
  interrupted = thenDo;
  tell("refusal", "");
  byId("sign-in").showModal();
}

/** Draws this page again, unless `mayShow` has changed its mind by then. */
async function reload(mayShow = () => true) {
  const response = await ask(location.href);
  const { page, problem } = await read(response);
  if (response.status >= 500 && byId("main").hasAttribute("data-live")) return tell("alert", problem);
  if (mayShow()) show(page);
  if (response.status === 401) askToSignIn(reload);
}

async function send(form) {
  const response = await ask(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  const { page, problem } = await read(response);
  if (response.status === 401) return askToSignIn(() => send(form));
  if (!response.ok) return tell("alert", problem);
  if (response.redirected) history.replaceState(null, "", response.url);
  show(page);
  (document.querySelector("[data-focus]") ?? byId("main")).focus();
  selectFault();
}

async function signIn(way) {
  const headers = way === "secret" ? { Authorization: `Bearer ${byId("secret").value.trim()}` } : {};
  const response = await fetch(`/session?${new URLSearchParams({ name: byId("name").value })}`, { method: "POST", headers });
  if (response.status === 401 && way === "kerberos") {
    return tell("refusal", "No ticket was accepted. The Router needs a keytab, and this browser must trust its host.");
  }
  if (!response.ok) return tell("refusal", (await read(response)).problem);
  keepSession(await response.json());
  byId("secret").value = "";
  byId("sign-in").close();
  await interrupted?.();
}

async function signOut() {
  const ending = ask("/session", { method: "DELETE" });
  keepSession(null);
  await ending;
  location.reload();
}

function prepareEditor() {
  const [draft, lines] = [byId("draft"), byId("lines")];
  if (!draft) return;
  const number = () => (lines.textContent = draft.value.split("\n").map((_, index) => index + 1).join("\n") + "\n\n");
  number();
  draft.addEventListener("scroll", () => (lines.scrollTop = draft.scrollTop));
  draft.addEventListener("input", () => {
    number();
    // Only what was reviewed can be applied.
    if (byId("apply")) byId("review").remove();
  });
}

function selectFault() {
  if (!byId("fault")) return;
  const [draft, line] = [byId("draft"), Number(byId("fault").dataset.line)];
  const lines = draft.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  draft.focus();
  draft.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
  draft.scrollTop = (line - 5) * parseFloat(getComputedStyle(draft).lineHeight);
}

/** Whether drawing the page again would take nothing from its reader. */
function isAtRest() {
  const isEdited = (field) =>
    field.options ? field.selectedIndex > 0 !== field.selectedOptions[0].defaultSelected : field.value !== field.defaultValue;
  const focus = document.activeElement;
  return (
    byId("main").hasAttribute("data-live") &&
    !document.hidden &&
    !byId("sign-in").open &&
    (focus === document.body || focus === byId("main")) &&
    getSelection().isCollapsed &&
    ![...document.querySelectorAll("main input, main select")].some(isEdited)
  );
}

const unreachable = () => tell("alert", UNREACHABLE);

document.addEventListener("submit", (event) => {
  const [form, way] = [event.target, event.submitter?.value];
  if (form.method === "get" || way === "cancel") return;
  event.preventDefault();
  if (form.method === "dialog") signIn(way).catch((error) => tell("refusal", error.message));
  else send(form).catch(unreachable);
});
byId("account").addEventListener("click", () => (session() ? signOut().catch(unreachable) : askToSignIn(unsigned() ? reload : null)));

keepSession(session());
prepareEditor();
if (unsigned()) {
  byId("main").hidden = Boolean(session());
  reload().catch(unreachable);
}
(async () => {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    if (isAtRest()) await reload(isAtRest).catch(unreachable);
  }
})();
