import { followExecution } from "./activity.js";
import { jsonLines } from "./json-lines.js";

const [form, runButton, stopButton, problem, reply] = ["playground", "run", "stop", "problem", "reply"].map((id) =>
  document.getElementById(id),
);
const TOOL_BEING_TYPED = /callTool\(\s*["'`]([\w.-]*)$/;
let following = new AbortController();

if (!("isCopy" in form.dataset)) form.script.value = sessionStorage.getItem(form.dataset.draft) ?? form.script.value;

const editor = CodeMirror.fromTextArea(form.script, {
  mode: "text/typescript",
  lineNumbers: true,
  lineWrapping: true,
  tabSize: 2,
  matchBrackets: true,
  autoCloseBrackets: true,
  screenReaderLabel: "Script",
  hintOptions: { hint: completeTool, completeSingle: false },
  extraKeys: {
    "Ctrl-Enter": () => runButton.click(),
    "Cmd-Enter": () => runButton.click(),
    "Ctrl-Space": "autocomplete",
    "Ctrl-/": "toggleComment",
    "Cmd-/": "toggleComment",
    Tab: "indentMore",
    "Shift-Tab": "indentLess",
    Esc: () => runButton.focus(),
  },
});
new ResizeObserver(() => editor.refresh()).observe(form); // the page is hidden while it loads

editor.on("change", (_, change) => {
  sessionStorage.setItem(form.dataset.draft, editor.getValue());
  markFailingLine(null);
  const isTyping = change.origin === "+input" && !editor.state.completionActive;
  if (isTyping) setTimeout(() => TOOL_BEING_TYPED.test(beforeCursor()) && editor.showHint());
});

function beforeCursor() {
  const { line, ch } = editor.getCursor();
  return editor.getLine(line).slice(0, ch);
}

// Inside callTool("…") it completes the name, and anywhere else it writes the whole call.
async function completeTool() {
  const to = editor.getCursor();
  const inCall = TOOL_BEING_TYPED.exec(beforeCursor());
  const typed = (inCall ?? /(\w*)$/.exec(beforeCursor()))[1];
  const response = await fetch(`${form.dataset.tools}?${new URLSearchParams({ typed, policy: form.policy?.value ?? "" })}`);
  const { tools } = response.ok && !response.redirected ? await response.json() : { tools: [] };
  const list = tools.map(({ name, line }) => ({
    text: inCall ? name : `await callTool(${JSON.stringify(name)}, {})`,
    displayText: line,
  }));
  return { list, from: { line: to.line, ch: to.ch - typed.length }, to };
}

let failingLine = null;

function markFailingLine(number) {
  if (failingLine) editor.removeLineClass(failingLine, "background");
  failingLine = number && number <= editor.lineCount() && editor.addLineClass(number - 1, "background", "cm-failing");
}

function follow(page) {
  following.abort();
  following = new AbortController();
  const prepare = (execution) => {
    execution.querySelectorAll("[data-page-only]").forEach((element) => element.remove());
    execution.querySelectorAll("a").forEach((link) => (link.target = "_blank")); // leaving would stop the script
    markFailingLine(Number(execution.dataset.line));
  };
  followExecution(page, { signal: following.signal, prepare });
}

async function run(signal) {
  const body = new URLSearchParams(new FormData(form));
  body.set("script", editor.getValue());
  const response = await fetch(location.pathname, { method: "POST", body, signal });
  if (response.redirected) throw new Error("You are signed out. Reload the page: your script is kept.");
  if (!response.ok) {
    const refusal = await response.json().catch(() => ({}));
    throw new Error(refusal.problem ?? `The server refused to run it (HTTP ${response.status}).`);
  }
  let page = null;
  for await (const message of jsonLines(response)) {
    page = message.page ?? page;
    if (!page) throw new Error(JSON.parse(message.reply[0]).error.message);
    follow(page); // again with the reply, so that the ending shows at once
    reply.hidden = !message.reply;
    reply.lastElementChild.textContent = message.reply?.join("\n\n");
  }
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const request = new AbortController();
  stopButton.onclick = () => request.abort(); // the server cancels a script whose request has ended
  runButton.disabled = problem.hidden = reply.hidden = true;
  stopButton.hidden = false;
  try {
    await run(request.signal);
  } catch (error) {
    problem.textContent = error.message;
    problem.hidden = request.signal.aborted;
  }
  runButton.disabled = false;
  stopButton.hidden = true;
});
