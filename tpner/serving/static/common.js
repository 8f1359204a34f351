// Shared by the prediction page and the labelling page: DOM helpers, translation and HTTP.

const COMMON_MESSAGES = {
  zh: {
    otherLanguage: "English",
    apiKey: "API 密钥",
    error401: "请输入正确的 API 密钥。",
    error503: "服务繁忙，请稍后再试。",
    unreachable: "无法连接服务。本页的内容仍然保留，服务启动后请重试。",
    httpError: "请求失败（HTTP {status}）。本页的内容仍然保留。",
    serverMessage: "{detail}",
  },
  en: {
    otherLanguage: "中文",
    apiKey: "API key",
    error401: "Enter the correct API key.",
    error503: "The server is busy. Try again shortly.",
    unreachable: "The server cannot be reached. Your work on this page is kept: start it and try again.",
    httpError: "The request failed with HTTP {status}. Your work on this page is kept.",
    serverMessage: "{detail}",
  },
};
const REQUEST_TIMEOUT_MILLISECONDS = 120_000;

let messages = COMMON_MESSAGES;
let language = localStorage.getItem("language") ?? (navigator.language.startsWith("zh") ? "zh" : "en");

export const getElement = (id) => document.getElementById(id);

/** Strings among `children` become text nodes, so a user's text is never parsed as markup. */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function formatMessage(key, values = {}) {
  return messages[language][key].replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

/** Create an element whose text follows the page's language. */
export function createMessage(key, values = {}, tag = "span", className = "") {
  const element = createElement(tag, { className }, formatMessage(key, values));
  Object.assign(element.dataset, { message: key, values: JSON.stringify(values) });
  return element;
}

function translatePage() {
  document.documentElement.lang = language;
  for (const element of document.querySelectorAll("[data-message]")) {
    const { message, values = "{}" } = element.dataset;
    element.textContent = formatMessage(message, JSON.parse(values));
  }
  for (const input of document.querySelectorAll("[data-placeholder]")) {
    input.placeholder = input.ariaLabel = formatMessage(input.dataset.placeholder);
  }
}

export function initializePage(pageMessages) {
  messages = {
    zh: { ...COMMON_MESSAGES.zh, ...pageMessages.zh },
    en: { ...COMMON_MESSAGES.en, ...pageMessages.en },
  };
  if (!Object.hasOwn(messages, language)) language = "en";
  getElement("language").onclick = () => {
    language = language === "zh" ? "en" : "zh";
    localStorage.setItem("language", language);
    translatePage();
  };
  translatePage();
}

/** An error that is shown to the user as the message `key`. */
export class PageError extends Error {
  constructor(key, values = {}) {
    super(key);
    Object.assign(this, { key, values });
  }
}

export async function requestJson(method, route, body) {
  const apiKey = getElement("api-key").value.trim();
  if (/[^!-~]/.test(apiKey)) throw new PageError("error401");
  const headers = { "Content-Type": "application/json" };
  if (apiKey) headers.Authorization = `Bearer ${apiKey}`;
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MILLISECONDS);
  const response = await fetch(route, { method, headers, signal, body: JSON.stringify(body) })
    .catch(() => null);
  const content = await response?.json().catch(() => null);
  if (response?.ok && content) return content;
  // 502 and 504 come from a proxy whose server is down.
  if (!response || response.ok || [502, 504].includes(response.status)) {
    throw new PageError("unreachable");
  }
  const { status } = response;
  if (status === 401) getElement("api-key-field").hidden = false;
  const key = [content?.code, `error${status}`].find((key) => Object.hasOwn(messages.en, key));
  throw new PageError(key ?? (content?.detail ? "serverMessage" : "httpError"), { ...content, status });
}

export function showError(error) {
  if (!(error instanceof PageError)) throw error;
  getElement("error").replaceChildren(createMessage(error.key, error.values));
}

export async function runAndReportErrors(action) {
  getElement("error").replaceChildren();
  try {
    await action();
  } catch (error) {
    showError(error);
  }
}

/** Color `element` by the position of `label` in `labels`. */
export function applyColor(element, label, labels) {
  element.classList.add("colored");
  element.style.setProperty("--hue", (210 + labels.indexOf(label) * 137.5) % 360);
  return element;
}

/**
 * Render `text` with its entities, which may be nested. Offsets are code points.
 *
 * An entity that crosses the end of another is rendered in two fragments.
 * `createMark(entity, children)` returns an entity's element. Each text node gets the property
 * `startOffset`.
 */
export function renderEntities(text, entities, createMark) {
  const characters = [...text];
  const createText = (start, end) =>
    Object.assign(new Text(characters.slice(start, end).join("")), { startOffset: start });

  function renderRange(start, end, fragments) {
    const nodes = [];
    let offset = start;
    while (fragments.length) {
      const [outer, ...others] = fragments.sort((a, b) => a.start - b.start || b.end - a.end);
      const inside = others.filter((other) => other.start < outer.end)
        .map((other) => ({ ...other, end: Math.min(other.end, outer.end) }));
      fragments = others.filter((other) => other.end > outer.end)
        .map((other) => ({ ...other, start: Math.max(other.start, outer.end) }));
      if (offset < outer.start) nodes.push(createText(offset, outer.start));
      nodes.push(createMark(outer.entity, renderRange(outer.start, outer.end, inside)));
      offset = outer.end;
    }
    if (offset < end) nodes.push(createText(offset, end));
    return nodes;
  }

  const fragments = entities.map((entity) => ({ start: entity.start, end: entity.end, entity }));
  return renderRange(0, characters.length, fragments);
}
