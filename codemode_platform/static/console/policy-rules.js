// Adds, moves and removes a form's rows of rules. Each of those counts as input.
const rules = document.getElementById("rules");
const form = rules.closest("form");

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
  form.dispatchEvent(new Event("input"));
});
