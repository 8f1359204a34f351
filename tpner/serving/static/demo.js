import {
  PageError, applyColor, createElement, createMessage, getElement, initializePage, renderEntities,
  requestJson, runAndReportErrors,
} from "./common.js";

const MESSAGES = {
  zh: {
    texts: "输入或粘贴文本，每行一条",
    typeNames: "实体类型（可选）：用逗号分隔，如 银行,费用。留空则用上面的类型",
    submit: "识别实体",
    hint: "点击实体，查看提示句排序和主题词。",
    downloadCsv: "下载 CSV",
    downloadJsonl: "下载 JSONL",
    noText: "请先输入文本。",
    noEntity: "未发现实体",
    value: "标准值：{value}",
    negated: "否定",
    topics: "主题词：{words}",
    likelihood: "对数似然",
    prompt: "提示句",
    arithmetic: "片段对数概率 {span} + {weight} × 模板对数似然 {template} = {total} ≥ 下限 {floor}",
    rule: "由词典或规则匹配。",
    noPrompts: "此模型不使用提示句。",
    tooLong: "文本太长：共 {texts} 条、{characters} 字，每次最多 {max_texts} 条、{max_characters} 字。请分批提交。",
  },
  en: {
    texts: "Type or paste texts, one a line",
    typeNames: "Entity types (optional), separated by commas. Leave empty for those above",
    submit: "Find entities",
    hint: "Open an entity to see its ranked prompts and topic words.",
    downloadCsv: "Download CSV",
    downloadJsonl: "Download JSONL",
    noText: "Enter a text first.",
    noEntity: "No entity found",
    value: "Value: {value}",
    negated: "negated",
    topics: "Topic words: {words}",
    likelihood: "Log-likelihood",
    prompt: "Prompt",
    arithmetic: "span log-probability {span} + {weight} × template log-likelihood {template} = {total} ≥ floor {floor}",
    rule: "Matched by the dictionary or a pattern.",
    noPrompts: "This model has no prompts.",
    tooLong: "Too long: {characters} characters in {texts} texts. Send at most {max_characters} characters and {max_texts} texts at a time.",
  },
};
const CSV_COLUMNS = ["label", "start", "end", "score", "value", "negated"];

let model = null;
/** The request and the results that the page shows. */
let shown = { types: undefined, results: [] };

const getLabels = () => shown.types ?? model.types.map(({ label }) => label);

function renderTypes() {
  getElement("types").replaceChildren(...getLabels().map((label) => {
    const type = model.types.find((type) => type.label === label);
    const title = type?.description || type?.wording || "";
    return applyColor(createElement("li", { title }, label), label, getLabels());
  }));
}

function renderResult({ text, entities }) {
  const item = createElement("li");
  const createMark = (entity, children) => {
    const tag = createElement("small", {}, `${entity.label} ${entity.score.toFixed(2)}`);
    if (entity.negated) tag.append(" · ", createMessage("negated"));
    const mark = createElement("span", { className: "entity", tabIndex: 0 }, ...children, tag);
    mark.setAttribute("role", "button");
    mark.setAttribute("aria-expanded", "false");
    mark.onclick = mark.onkeydown = (event) => {
      if (event.type === "keydown" && !["Enter", " "].includes(event.key)) return;
      event.preventDefault();
      event.stopPropagation();
      runAndReportErrors(() => toggleExplanation(item, mark, text, entity));
    };
    return applyColor(mark, entity.label, getLabels());
  };
  item.append(createElement("div", { className: "text" }, ...renderEntities(text, entities, createMark)));
  if (!entities.length) item.append(createMessage("noEntity", {}, "span", "note"));
  return item;
}

async function toggleExplanation(item, mark, text, entity) {
  const isOpening = mark.getAttribute("aria-expanded") === "false";
  item.querySelector(".explanation")?.remove();
  for (const other of item.querySelectorAll(".entity")) {
    other.setAttribute("aria-expanded", isOpening && other === mark);
  }
  if (!isOpening) return;
  const heading = createElement("h2", {}, `${entity.text} → ${entity.label}`);
  const panel = item.appendChild(createElement("section", { className: "explanation" }, heading));
  if ((entity.value ?? entity.text) !== entity.text) panel.append(createMessage("value", entity, "p"));
  if (!model.explains) return panel.append(createMessage("noPrompts", {}, "p"));
  const body = { texts: [text], types: shown.types, explain: true };
  const [{ entities }] = (await requestJson("POST", "predict", body)).results;
  const explained = entities.find((other) => ["start", "end", "label"].every((key) => other[key] === entity[key]));
  if (explained) panel.append(...renderExplanation(explained));
}

function renderExplanation({ label, explanation }) {
  if (!explanation) return [createMessage("rule", {}, "p")];
  if (!explanation.prompts.length) return [createMessage("noPrompts", {}, "p")];
  const words = model.types.find((type) => type.label === label)?.topic_words.join(" · ");
  const header = createElement("tr", {}, createMessage("likelihood", {}, "th"), createMessage("prompt", {}, "th"));
  const rows = explanation.prompts.map((prompt) => createElement(
    "tr",
    { className: prompt.label === label ? "own-type" : "" },
    createElement("td", {}, prompt.log_likelihood.toFixed(2)),
    createElement("td", {}, prompt.text),
  ));
  const terms = {
    span: explanation.span_log_probability.toFixed(2),
    weight: explanation.template_weight,
    template: explanation.template_log_likelihood.toFixed(2),
    total: explanation.total.toFixed(2),
    floor: explanation.floor.toFixed(2),
  };
  return [
    words ? createMessage("topics", { words }, "p", "topics") : "",
    createElement("table", {}, header, ...rows),
    createMessage("arithmetic", terms, "p", "note"),
  ];
}

async function loadModel() {
  model = await requestJson("GET", "types");
  renderTypes();
}

async function submitTexts() {
  await loadModel();
  const input = getElement("texts").value;
  const texts = (input.toWellFormed?.() ?? input).split("\n").filter((text) => text.trim());
  const characters = [...texts.join("")].length;
  if (!texts.length) throw new PageError("noText");
  if (texts.length > model.max_texts || characters > model.max_characters) {
    const { max_texts, max_characters } = model;
    throw new PageError("tooLong", { texts: texts.length, characters, max_texts, max_characters });
  }
  const names = getElement("type-names").value.split(/[,，、;；]/).map((name) => name.trim()).filter(Boolean);
  const types = names.length ? [...new Set(names)] : undefined;
  const { results } = await requestJson("POST", "predict", { texts, types });
  shown = { types, results };
  renderTypes();
  getElement("results").replaceChildren(...results.map(renderResult));
  getElement("result-actions").hidden = false;
}

/** Quote a cell. A leading apostrophe keeps a spreadsheet from running a text as a formula. */
function formatCsvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
}

/** One row for each entity, and one for each text that has none. */
function formatCsv(results) {
  const rows = results.flatMap(({ text, entities }, index) => (entities.length ? entities : [{}])
    .map((entity) => [text, index + 1, entity.text, ...CSV_COLUMNS.map((column) => entity[column])]));
  const lines = [["text", "row", "entity", ...CSV_COLUMNS], ...rows].map((row) => row.map(formatCsvCell).join(","));
  return `\ufeff${lines.join("\r\n")}\r\n`;
}

function downloadFile(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  createElement("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

getElement("form").onsubmit = async (event) => {
  event.preventDefault();
  getElement("submit").disabled = true;
  await runAndReportErrors(submitTexts).finally(() => { getElement("submit").disabled = false; });
};
getElement("texts").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) getElement("submit").click();
};
getElement("download-csv").onclick = () => downloadFile("entities.csv", formatCsv(shown.results));
getElement("download-jsonl").onclick = () =>
  downloadFile("entities.jsonl", shown.results.map((result) => `${JSON.stringify(result)}\n`).join(""));
initializePage(MESSAGES);
runAndReportErrors(loadModel);
