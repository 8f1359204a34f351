// Rendering of everything around the editor.

import {
  applyColor, createElement, createMessage, formatMessage, getElement, renderEntities,
} from "./common.js";

const MIN_ESTIMATE_TEXTS = 5;

export const convertToEntities = (spans) => spans.map(([start, end, label]) => ({ start, end, label }));

function showMessage(id, key, values) {
  getElement(id).replaceChildren(key ? createMessage(key, values) : "");
}

export function renderStatus(status) {
  const { estimate, learner } = status;
  const { accepted_count, skipped_count, pending_count, output } = status;
  showMessage("progress", "progress", { accepted_count, skipped_count, pending_count });
  showMessage("output", "output", { output });
  getElement("estimate").replaceChildren(...(
    estimate.f1 === null || estimate.text_count < MIN_ESTIMATE_TEXTS
      ? [createMessage("noEstimate", {}, "span", "note")]
      : [createElement("strong", {}, `F1 ≈ ${Math.round(100 * estimate.f1)}`),
        createMessage("estimate", estimate, "span", "note")]
  ));
  getElement("plateau").hidden = !estimate.has_plateaued;
  const trainingStates = {
    training: learner.is_training,
    trainingFailed: learner.error,
    trained: learner.trained_text_count,
    notTrained: learner.can_fine_tune,
    examplesOnly: true,
  };
  showMessage("training", Object.keys(trainingStates).find((key) => trainingStates[key]), learner);
  showMessage("saved", learner.is_saving ? "saving" : learner.saved_directory && "saved", learner);
  getElement("save").disabled = learner.is_saving;
  status.type_counts.forEach(([, count], index) => {
    const row = getElement("type-counts").children[index];
    row.querySelector(".count").textContent = count;
    row.querySelector(".remove").disabled = count > 0;
  });
}

export function renderTypes(labels, { onChoose, onChange }) {
  getElement("types").replaceChildren(...labels.map((label, index) => {
    const button = createElement("button", {}, createElement("kbd", {}, index + 1), ` ${label}`);
    button.onmousedown = (event) => event.preventDefault();  // Keeps the selection and the focus.
    button.onclick = () => onChoose(label);
    return applyColor(button, label, labels);
  }));
  getElement("type-counts").replaceChildren(...labels.map((name) => {
    const input = createElement("input", { value: name, maxLength: 50 });
    input.ariaLabel = formatMessage("rename", { name });
    input.onchange = () => {
      const newName = input.value.trim();
      input.value = name;
      if (newName && newName !== name) onChange(name, newName);
    };
    input.onkeydown = ({ key }) => {
      if (key === "Escape") input.value = name;
    };
    const remove = createElement("button", { className: "remove", onclick: () => onChange(name, null) });
    remove.ariaLabel = remove.title = formatMessage("remove", { name });
    const count = createElement("span", { className: "count" });
    return createElement("li", {}, applyColor(input, name, labels), count, remove);
  }));
}

export function renderEditorState(editor) {
  [...getElement("types").children].forEach((button, index) => {
    button.setAttribute("aria-pressed", editor.labels[index] === editor.currentLabel);
  });
  if (!editor.labels.length) showMessage("hint", "noTypes");
  else if (editor.active) showMessage("hint", "hintActive", { text: editor.getText(editor.active) });
  else if (editor.getSelection()) showMessage("hint", "hintSelection");
  else showMessage("hint", editor.text && "hintIdle", { label: editor.currentLabel });
}

export function renderTask(task) {
  const state = task?.stored.state ?? "finished";
  showMessage("task-state", state !== "pending" && state);
  getElement("columns").replaceChildren(...Object.entries(task?.columns ?? {})
    .map(([name, value]) => createElement("span", {}, `${name}: ${value}`)));
  getElement("accept").disabled = getElement("skip").disabled = !task;
}

export function renderHits(hits, labels, onOpen) {
  const createMark = ({ label }, children) => applyColor(
    createElement("mark", { className: "entity" }, ...children, createElement("small", {}, label)), label, labels,
  );
  const items = hits.map(({ id, text, stored }) => createElement("li", {}, createElement(
    "button",
    { onclick: () => onOpen(id) },
    ...renderEntities(text, convertToEntities(stored.spans), createMark),
    stored.state === "skipped" ? createMessage("skippedTag", {}, "span", "note") : "",
  )));
  if (!items.length && getElement("search").value) items.push(createMessage("noHits", {}, "li", "note"));
  getElement("hits").replaceChildren(...items);
}
