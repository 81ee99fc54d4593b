// The policy form: the preview beside it, and its rehearsal.
import { attachPicker } from "./policy-picker.js";
import "./policy-rules.js";

const form = document.getElementById("policy");
const rules = document.getElementById("rules");
const preview = document.getElementById("preview");
const rehearsal = document.getElementById("rehearsal");
const rehearseButton = document.getElementById("rehearse");
let pause, isAsking, isOutdated;

async function ask(address) {
  const response = await fetch(address, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  return response.json();
}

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
    const answer = await ask(form.dataset.preview);
    if (!isOutdated) show(answer);
  } catch {
    preview.textContent = "The preview could not be loaded. The next edit tries again.";
  }
  isAsking = false;
  if (isOutdated) refresh();
}

async function rehearse() {
  rehearseButton.disabled = true;
  rehearsal.dataset.state = "current"; // until the next edit, even one made before the answer comes
  try {
    rehearsal.innerHTML = (await ask(rehearseButton.dataset.address)).html;
  } catch {
    const message = { className: "cm-body cm-problem", textContent: "The rehearsal could not be loaded. Try again." };
    rehearsal.replaceChildren(Object.assign(document.createElement("p"), message));
  }
  rehearseButton.disabled = false;
}

function changed() {
  if (rehearsal.dataset.state) rehearsal.dataset.state = "outdated";
  isOutdated = true;
  clearTimeout(pause);
  pause = setTimeout(refresh, 150);
}

form.addEventListener("input", changed);
rehearseButton.addEventListener("click", rehearse);

attachPicker(form);
refresh();
