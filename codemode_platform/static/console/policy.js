// The policy form: its rows of rules, and the preview beside it.
import { attachPicker } from "./policy-picker.js";

const form = document.getElementById("policy");
const rules = document.getElementById("rules");
const preview = document.getElementById("preview");
let pause, isAsking, isOutdated;

function show(answer) {
  const opened = [...preview.querySelectorAll("[open]")].map((group) => group.dataset.group);
  preview.innerHTML = answer.html; // a template's output, in which tool names are escaped
  preview.querySelectorAll("details").forEach((group) => (group.open = opened.includes(group.dataset.group)));
  answer.rules.forEach(({ problem, note }, index) => {
    rules.children[index].querySelector(".cm-problem").textContent = problem;
    rules.children[index].querySelector(".cm-help").textContent = note;
  });
}

// One request at a time, since each judges the whole catalog.
async function refresh() {
  if (isAsking) return;
  [isAsking, isOutdated] = [true, false];
  try {
    const response = await fetch(form.dataset.preview, { method: "POST", body: new URLSearchParams(new FormData(form)) });
    const answer = await response.json();
    if (!isOutdated) show(answer);
  } catch {
    preview.textContent = "The preview could not be loaded. The next edit tries again.";
  }
  isAsking = false;
  if (isOutdated) refresh();
}

function changed() {
  isOutdated = true;
  clearTimeout(pause);
  pause = setTimeout(refresh, 150);
}

form.addEventListener("input", changed);
form.addEventListener("click", ({ target }) => {
  const command = target.dataset.rule;
  if (!command) return;
  const row = target.closest(".cm-rule");
  if (command === "add") {
    rules.append(document.getElementById("new-rule").content.cloneNode(true));
    rules.lastElementChild.querySelector("[data-picker]").focus();
  }
  // The neighbour is what moves, so that the button keeps the focus.
  if (command === "up" && row.previousElementSibling) row.after(row.previousElementSibling);
  if (command === "down" && row.nextElementSibling) row.before(row.nextElementSibling);
  if (command === "remove") row.remove();
  changed();
});

attachPicker(form);
refresh();
