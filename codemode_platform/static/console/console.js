// What every page may use: <button data-confirm="Question?"> and <button data-copy="id of an element">.
document.addEventListener("click", async (event) => {
  const asking = event.target.closest("[data-confirm]");
  if (asking && !confirm(asking.dataset.confirm)) event.preventDefault();

  const copying = event.target.closest("[data-copy]");
  if (copying) {
    const element = document.getElementById(copying.dataset.copy);
    getSelection().selectAllChildren(element); // over plain HTTP there is no clipboard, and this is what is left
    await navigator.clipboard?.writeText(element.textContent);
    copying.textContent = navigator.clipboard ? "Copied" : "Selected";
    setTimeout(() => (copying.textContent = "Copy"), 1500);
  }
});
