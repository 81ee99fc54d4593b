// Sources and tools. Whatever the server sends here is shown as text.
import { jsonLines } from "./json-lines.js";

const CARRIED_REPORT = "codemode-report";
const progress = document.getElementById("progress");
const report = document.getElementById("report");

function paragraph(text, className = "") {
  return Object.assign(document.createElement("p"), { textContent: text, className });
}

function showProgress({ step, done, total }) {
  const [label, bar] = progress.children;
  label.textContent = total > 1 ? `${step}: ${done.toLocaleString()} of ${total.toLocaleString()}` : `${step}…`;
  if (total > 1) bar.value = done / total;
  else bar.removeAttribute("value");
  progress.hidden = false;
}

function showReport({ title, lines = [], warnings = [], problems = {} }) {
  const unplaced = Object.entries(problems).flatMap(([name, texts]) => {
    const field = document.getElementById(`id_${name}`)?.closest(".cm-field");
    if (!field) return name === "__all__" ? texts : texts.map((text) => `${name}: ${text}`);
    field.append(...texts.map((text) => paragraph(text, "cm-problem")));
    field.closest("details")?.setAttribute("open", "");
    return [];
  });
  const tone = Object.keys(problems).length ? "cm-bad" : warnings.length ? "cm-warn" : "cm-good";
  report.replaceChildren(...[title, ...lines, ...unplaced, ...warnings].map((text) => paragraph(text)));
  Object.assign(report, { className: `cm-notice ${tone}`, hidden: false });
  (document.querySelector(".cm-problem") ?? report).scrollIntoView({ block: "center" });
}

// Resolves to the report that follows the lines of progress.
async function send(url, body) {
  const response = await fetch(url, { method: "POST", body });
  if (response.redirected) throw new Error("You are signed out. Sign in again in another tab, and retry here.");
  if (!response.ok) throw new Error(`The server answered with HTTP ${response.status}.`);
  for await (const line of jsonLines(response)) {
    if (line.title) return line;
    showProgress(line);
  }
  throw new Error("The connection ended early. Reload to see whether the work was done.");
}

document.querySelector("[data-streamed]")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const body = new FormData(form, event.submitter);
  const setBusy = (busy) => form.querySelectorAll("button").forEach((button) => (button.disabled = busy));
  form.querySelectorAll(".cm-problem").forEach((problem) => problem.remove());
  report.hidden = true;
  setBusy(true);
  showProgress({ step: "Sending" });
  const outcome = await send(form.action, body).catch((error) => ({
    title: "The request failed.",
    problems: { __all__: [error.message] },
  }));
  if (outcome.next) {
    sessionStorage.setItem(CARRIED_REPORT, JSON.stringify(outcome));
    return location.assign(outcome.next);
  }
  progress.hidden = true;
  setBusy(false);
  showReport(outcome);
});

const carried = JSON.parse(sessionStorage.getItem(CARRIED_REPORT));
sessionStorage.removeItem(CARRIED_REPORT);
if (carried?.next === location.pathname) showReport(carried);
if (location.hash) document.getElementById(location.hash.slice(1))?.focus();

document.querySelector("[data-max-bytes]")?.addEventListener("change", ({ target }) => {
  const most = Number(target.dataset.maxBytes);
  target.setCustomValidity(target.files[0]?.size > most ? `The document is over ${most / 2 ** 20} MiB.` : "");
  target.reportValidity();
});

// A list of pairs always ends in an empty one.
for (const pairs of document.querySelectorAll(".cm-pairs")) {
  const empty = pairs.lastElementChild.cloneNode(true);
  pairs.addEventListener("input", ({ target }) => {
    if (pairs.lastElementChild.contains(target)) pairs.append(empty.cloneNode(true));
  });
  pairs.addEventListener("click", ({ target }) => target.closest("[data-remove-pair]")?.parentElement.remove());
}

// Results follow the search form as one types.
const search = document.querySelector("[data-live]");
let pause, latest;
search?.addEventListener("input", () => {
  clearTimeout(pause);
  pause = setTimeout(async () => {
    const url = (latest = `?${new URLSearchParams(new FormData(search))}`);
    const page = new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
    if (url !== latest) return;
    const results = page.getElementById(search.dataset.live);
    if (!results) return search.submit();
    document.getElementById(results.id).replaceWith(results);
    history.replaceState(null, "", url);
  }, 120);
});
