// Completes the tool name under the caret, in each [data-picker] of a form.
export function attachPicker(form) {
  const list = Object.assign(document.createElement("ul"), { id: "suggestions", className: "cm-suggestions cm-mono" });
  list.role = "listbox";
  let field, latest;

  // The text before the word at the caret, that word, and the text after it.
  function parts() {
    const before = field.value.slice(0, field.selectionStart).replace(/[^\s,]*$/, "");
    const [word] = field.value.slice(before.length).match(/^[^\s,]*/);
    return [before, word, field.value.slice(before.length + word.length)];
  }

  function close() {
    latest = null;
    list.remove();
    field?.removeAttribute("aria-activedescendant");
  }

  async function open({ target, isTrusted }) {
    if (!target.dataset.picker || !isTrusted) return;
    field = target;
    const url = (latest = `${form.dataset.suggestions}?${new URLSearchParams({ q: parts()[1], for: field.dataset.picker })}`);
    const { results } = await fetch(url).then((response) => response.json()).catch(() => ({ results: [] }));
    if (url !== latest) return;
    if (!results.length) return close();
    list.replaceChildren(
      ...results.map(({ name, about }, index) => {
        const item = Object.assign(document.createElement("li"), { id: `suggestion-${index}`, role: "option", textContent: name });
        item.dataset.about = about;
        return item;
      }),
    );
    const { left, bottom, width } = field.getBoundingClientRect();
    list.style.cssText = `left: ${left + scrollX}px; top: ${bottom + scrollY + 4}px; width: ${width}px`;
    document.body.append(list);
    field.setAttribute("aria-controls", list.id);
  }

  function pick(item) {
    const [before, , after] = parts();
    const text = before + item.textContent + (after ? "" : ", ");
    field.value = text + after;
    field.setSelectionRange(text.length, text.length);
    close();
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }

  form.addEventListener("input", open);
  form.addEventListener("focusin", (event) => event.target.value || open(event));
  form.addEventListener("focusout", close);
  list.addEventListener("mousedown", (event) => {
    event.preventDefault(); // the field keeps the focus
    if (event.target.role === "option") pick(event.target);
  });
  form.addEventListener("keydown", (event) => {
    if (!event.target.dataset.picker) return;
    const chosen = list.isConnected ? list.querySelector("[aria-selected=true]") : null;
    if (event.key === "Enter") event.preventDefault();
    if (event.key === "Enter" && chosen) pick(chosen);
    else if (event.key === "Enter" || event.key === "Escape") close();
    else if (list.isConnected && (event.key === "ArrowDown" || event.key === "ArrowUp")) {
      event.preventDefault();
      const next = event.key === "ArrowDown" ? (chosen?.nextSibling ?? list.firstChild) : (chosen?.previousSibling ?? list.lastChild);
      chosen?.removeAttribute("aria-selected");
      next.ariaSelected = "true";
      next.scrollIntoView({ block: "nearest" });
      field.setAttribute("aria-activedescendant", next.id);
    }
  });
}
