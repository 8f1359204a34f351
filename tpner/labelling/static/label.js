// The labelling page: requests, decisions, undo and the keyboard.

import { PageError, getElement, initializePage, requestJson, runAndReportErrors } from "./common.js";
import { Editor, isNested, overlaps } from "./editor.js";
import { MESSAGES } from "./messages.js";
import {
  convertToEntities, renderEditorState, renderHits, renderStatus, renderTask, renderTypes,
} from "./panels.js";

const POLL_MILLISECONDS = 3000;
const DIGIT_SEQUENCE_MILLISECONDS = 700;
const MAX_UNDO_STEPS = 100;

const editor = new Editor(getElement("text"), getElement("caret"), () => renderEditorState(editor));
// Session storage belongs to one tab, and survives a reload.
const tabId = sessionStorage.tabId ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
/** This tab's decisions: {id, before, after, spans}. */
let undoStack = JSON.parse(sessionStorage.undoStack ?? "[]");
/** The text on display. Undefined before the first response, and null when no text is left. */
let task;
let isBusy = false;
let lastDigit = { digits: "", time: -Infinity };
let latestSearch = 0;

const getSpans = () => editor.entities.map(({ start, end, label }) => [start, end, label]);
const focusEditor = () => editor.element.focus({ preventScroll: true });

function setUndoStack(steps) {
  undoStack = steps.slice(-MAX_UNDO_STEPS);
  sessionStorage.undoStack = JSON.stringify(undoStack);
}

function setNesting(allowsNesting) {
  editor.allowsNesting = getElement("nesting").checked = allowsNesting;
}

async function callApi(method, route, body) {
  const { result, status } = await requestJson(method, `api/${route}`, body);
  if (sessionStorage.output !== status.output) {
    // Another `tpner label` now has this address, so this tab's text and undo steps are not its.
    sessionStorage.output = status.output;
    setUndoStack([]);
    if (task !== undefined) location.reload();
  }
  const labels = status.type_counts.map(([name]) => name);
  if (JSON.stringify(labels) !== JSON.stringify(editor.labels)) {
    renderTypes(labels, {
      onChoose: (label) => {
        editor.chooseLabel(label);
        focusEditor();
      },
      onChange: (name, newName) => runExclusively(() => changeType(name, newName)),
    });
    editor.setLabels(labels);
  }
  renderStatus(status);
  return result;
}

/** Run one action at a time, so that a key never acts on a text that is not yet shown. */
async function runExclusively(action) {
  if (isBusy) return;
  isBusy = document.body.ariaBusy = true;
  await runAndReportErrors(action).finally(() => { isBusy = document.body.ariaBusy = false; });
}

function showTask(newTask, entities = convertToEntities(newTask?.spans ?? []), history = []) {
  task = newTask;
  if (entities.some((a) => entities.some((b) => isNested(a, b)))) setNesting(true);
  editor.load(task?.text ?? "", entities, history);
  renderTask(task);
  focusEditor();
  getElement("types").scrollIntoView({ block: "nearest" });
  searchTexts().catch(() => {});
}

async function showNextTask() {
  showTask(await callApi("POST", "next", { tab_id: tabId }));
}

async function searchTexts() {
  const searchNumber = ++latestSearch;
  const hits = await callApi("POST", "search", { query: getElement("search").value });
  if (searchNumber !== latestSearch) return;
  const openText = (id) => runExclusively(async () => showTask(await callApi("GET", `texts/${id}`)));
  renderHits(hits, editor.labels, openText);
}

/** Store a decision on the text, and move on only when the server has it on disk. */
async function submitDecision(state) {
  if (!task) return;
  if (state === "accepted" && !editor.labels.length) throw new PageError("noTypes");
  if (state === "accepted" || task.stored.state === "pending") {
    const { id, stored: before, suggestions } = task;
    const spans = getSpans();
    const annotation = state === "accepted" ? { state, spans, annotated_labels: task.labels } : { state };
    try {
      task.stored = await callApi("PUT", `texts/${id}`, { previous: before, annotation, suggestions });
    } catch (error) {
      if (error.key === "textChanged") showTask(await callApi("GET", `texts/${id}`), undefined, [editor.entities]);
      if (error.key === "typesChanged") await refreshTask();
      throw error;
    }
    setUndoStack([...undoStack, { id, before, after: task.stored, spans }]);
  }
  await showNextTask();
}

/** Undo the last edit of this text, or else the last decision, whose text is shown again. */
async function undoLastAction() {
  if (editor.undo() || !undoStack.length) return;
  const { id, before, after, spans } = undoStack.at(-1);
  try {
    await callApi("PUT", `texts/${id}`, { previous: after, annotation: before });
  } catch (error) {
    if (error.values?.status !== 409) throw error;
    setUndoStack(undoStack.slice(0, -1));
    throw new PageError("undoConflict");
  }
  const restored = await callApi("GET", `texts/${id}`);
  setUndoStack(undoStack.slice(0, -1));
  showTask(restored, before.state === "accepted" ? undefined : convertToEntities(spans));
}

/** After the types change, keep the edits to this text and add suggestions of new types. */
async function refreshTask(renameLabel = (label) => label) {
  if (!task) return;
  const fresh = await callApi("GET", `texts/${task.id}`);
  const oldLabels = task.labels.map(renameLabel);
  const kept = editor.entities.map((entity) => ({ ...entity, label: renameLabel(entity.label) }))
    .filter(({ label }) => fresh.labels.includes(label));
  const added = convertToEntities(fresh.spans)
    .filter((entity) => !oldLabels.includes(entity.label) && !kept.some((other) => overlaps(entity, other)));
  // `stored` stays as this tab last saw it, so that another tab's change is still detected.
  const { state, spans, annotated_labels } = task.stored;
  const stored = {
    state,
    spans: spans.map(([start, end, label]) => [start, end, renameLabel(label)]),
    annotated_labels: annotated_labels.map(renameLabel).filter(Boolean),
  };
  showTask({ ...fresh, stored }, [...kept, ...added]);
}

async function changeType(name, newName) {
  await callApi("POST", "types", { name, new_name: newName });
  if (name) setUndoStack([]);  // Its steps hold the old name.
  else getElement("new-type").value = "";
  await refreshTask((label) => (label === name ? newName : label));
}

/** Digits typed in quick succession form one number, if there is a type of that number. */
function chooseLabelByDigit(digit, time) {
  const isQuick = time - lastDigit.time < DIGIT_SEQUENCE_MILLISECONDS;
  const continues = isQuick && Boolean(editor.labels[lastDigit.digits + digit - 1]);
  const digits = continues ? lastDigit.digits + digit : digit;
  const label = editor.labels[digits - 1];
  if (!label) return;
  lastDigit = { digits, time };
  editor.chooseLabel(label, { amendsLastEdit: continues });
}

function handleKey(event) {
  const { target, ctrlKey, metaKey, altKey } = event;
  const key = event.key?.toLowerCase();
  if (event.isComposing || !key) return;
  if (target.matches("input:not([type=checkbox])") || target.closest("#hits")) {
    if (key === "escape") focusEditor();
    if (target.id === "search" && key === "enter") getElement("hits").querySelector("button")?.click();
    return;
  }
  if (target.matches("button, summary") && (key === "enter" || key === " ")) return;
  const digit = (/^(\d)$/.exec(key) ?? /^Digit(\d)$/.exec(event.code))?.[1];
  const isShortcut = (ctrlKey || metaKey || altKey) && key !== "z" && !/^arrow/.test(key);
  const command = { enter: "accept", s: "skip", z: "undo", n: "nesting" }[key];
  if (isShortcut || isBusy) return;
  if (!digit) lastDigit.time = -Infinity;
  if (digit) chooseLabelByDigit(digit, event.timeStamp);
  else if (key === "/") getElement("search").select();
  else if (key === "enter" && editor.currentLabel && editor.getSelection()) editor.chooseLabel(editor.currentLabel);
  else if (command) {
    if (!event.repeat) getElement(command).click();
  } else if (!editor.handleKey(event)) return;
  event.preventDefault();
}

async function pollStatus() {
  if (isBusy || document.hidden || task === undefined) return;
  await callApi("GET", "status").catch(() => {});  // The next action reports a failure.
}

function onSubmit(id, action) {
  getElement(id).onsubmit = (event) => {
    event.preventDefault();
    runExclusively(action);
  };
}

getElement("accept").onclick = () => runExclusively(() => submitDecision("accepted"));
getElement("skip").onclick = () => runExclusively(() => submitDecision("skipped"));
getElement("undo").onclick = () => runExclusively(undoLastAction).then(focusEditor);
getElement("save").onclick = () => runExclusively(() => callApi("POST", "model", {})).then(focusEditor);
getElement("search").oninput = () => runAndReportErrors(searchTexts);
getElement("nesting").onchange = ({ target }) => {
  setNesting(target.checked);
  focusEditor();
};
getElement("language").addEventListener("click", focusEditor);
onSubmit("add-type", () => changeType(null, getElement("new-type").value.trim() || null));
onSubmit("api-key-field", async () => {
  await (task ? callApi("GET", "status") : showNextTask());
  getElement("api-key-field").hidden = true;
});
document.addEventListener("keydown", handleKey);
document.addEventListener("mousedown", () => { lastDigit.time = -Infinity; });
initializePage(MESSAGES);
renderEditorState(editor);
runExclusively(showNextTask);
setInterval(pollStatus, POLL_MILLISECONDS);
