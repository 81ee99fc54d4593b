// Keeps lists and executions up to date, by fetching their page again and swapping one element of it.
const ACCESS_ENDED = 4403;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Null if the server refuses, cannot be reached, or asks for a login.
async function fetchPage(address) {
  const response = await fetch(address).catch(() => null);
  if (!response?.ok || response.redirected) return null;
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function swap(fresh) {
  const old = document.getElementById(fresh.id);
  for (const row of fresh.querySelectorAll("tr[id]")) row.classList.toggle("cm-new", !document.getElementById(row.id));
  for (const call of old.querySelectorAll("details[open]")) {
    const twin = fresh.querySelector(`[data-details="${call.dataset.details}"]`);
    if (!twin) continue;
    twin.open = true;
    twin.lastElementChild.replaceWith(call.lastElementChild);
    if (twin.dataset.status === call.dataset.status && "loaded" in call.dataset) twin.dataset.loaded = "";
  }
  const scrolled = [".cm-script", ".cm-scroll"].map((selector) => {
    const { scrollLeft, scrollTop } = old.querySelector(selector) ?? {};
    return [selector, scrollLeft, scrollTop];
  });
  old.replaceWith(fresh);
  for (const [selector, left, top] of scrolled) fresh.querySelector(selector)?.scrollTo(left, top);
}

// Shows an execution until it ends. Its row may not be stored yet, so a failed fetch is tried again.
export async function followExecution(address, { signal, prepare } = {}) {
  for (let wait = 100, misses = 0; misses < 20; wait = Math.min(wait * 1.3, 1500)) {
    const fresh = (await fetchPage(address))?.getElementById("execution");
    if (signal?.aborted) return;
    misses = fresh ? 0 : misses + 1;
    if (fresh) {
      prepare?.(fresh);
      swap(fresh);
      if (!("open" in fresh.dataset)) return;
    }
    await sleep(wait);
  }
}

function followList(badge) {
  let isStale = false;
  let isFetching = false;
  const refresh = async () => {
    if (isFetching) return;
    isFetching = true;
    while (isStale && !document.hidden) {
      isStale = false;
      const fresh = (await fetchPage(location.href))?.getElementById("rows");
      if (fresh) swap(fresh);
    }
    isFetching = false;
  };
  const show = (text, status) => Object.assign(badge, { textContent: text }).setAttribute("data-status", status);
  const connect = () => {
    const socket = new WebSocket(location.origin.replace("http", "ws") + badge.dataset.live);
    socket.onopen = () => show("Live", "ok");
    socket.onmessage = () => {
      isStale = true;
      refresh();
    };
    socket.onclose = ({ code }) => {
      show("Not live", "");
      if (code !== ACCESS_ENDED) setTimeout(connect, 5000);
    };
  };
  document.addEventListener("visibilitychange", refresh);
  connect();
}

async function loadCall({ target: call }) {
  if (!call.dataset?.details || !call.open || "loaded" in call.dataset) return;
  const page = await fetchPage(call.dataset.details);
  call.lastElementChild.replaceChildren(...(page?.body.children ?? ["This call could not be loaded. Open it again."]));
  if (page) call.dataset.loaded = "";
}

document.addEventListener("toggle", loadCall, true);
document.addEventListener("change", ({ target }) => target.matches(".cm-filters select") && target.form.submit());
document.querySelectorAll("[data-live]").forEach(followList);
if (document.querySelector("#execution[data-open]")) followExecution(location.href);

// Alpine keeps the page hidden, and so without a layout, until it has started.
requestAnimationFrame(() => {
  const line = document.getElementById("failing-line");
  line?.parentElement.scrollTo(0, line.offsetTop - line.parentElement.clientHeight / 2);
  const call = /^#call-\d+$/.test(location.hash) && document.querySelector(location.hash);
  if (call) Object.assign(call, { open: true }).scrollIntoView({ block: "center" });
});
