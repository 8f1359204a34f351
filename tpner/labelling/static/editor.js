// The span editor for one text. Entities are immutable {start, end, label}, in code points.

import { applyColor, createElement, formatMessage, renderEntities } from "./common.js";
import {
  convertToPosition, findBoundaries, getOffsetAtPoint, readSelection, showSelection, stepToBoundary,
} from "./text-geometry.js";

const compareEntities = (a, b) => a.start - b.start || b.end - a.end;
export const overlaps = (a, b) => a.start < b.end && b.start < a.end;
const contains = (outer, inner) => outer.start <= inner.start && inner.end <= outer.end;
export const isNested = (a, b) => contains(a, b) !== contains(b, a);

export class Editor {
  text = "";
  entities = [];
  labels = [];
  /** The type of the next mark. */
  currentLabel = null;
  /** The entity that keys act on, or null. */
  active = null;
  allowsNesting = false;
  /** Earlier values of `entities`. */
  history = [];
  #characters = [];
  #graphemeBoundaries = [0];
  /** The keyboard's selection, {anchor, focus}. Null until the keyboard is used in this text. */
  #caret = null;
  /** Whether `currentLabel` was chosen for the next mark, which then needs no type of its own. */
  #isLabelPreselected = false;

  constructor(element, caretElement, onChange) {
    Object.assign(this, { element, caretElement, onChange });
    document.addEventListener("mouseup", (event) => this.#handleMouseUp(event));
  }

  load(text, entities, history = []) {
    Object.assign(this, { text, history, active: null, entities: entities.toSorted(compareEntities) });
    this.#characters = [...text];
    this.#graphemeBoundaries = findBoundaries(text, "grapheme");
    this.#caret = null;
    this.render();
  }

  setLabels(labels) {
    this.labels = labels;
    if (!labels.includes(this.currentLabel)) this.currentLabel = labels[0] ?? null;
    this.render();
  }

  getText({ start, end }) {
    return this.#characters.slice(start, end).join("");
  }

  getSelection() {
    return readSelection(this.element);
  }

  /** Apply `label` to the selection or the active entity, and to later marks. */
  chooseLabel(label, { amendsLastEdit = false } = {}) {
    const selection = this.getSelection();
    this.currentLabel = label;
    this.#isLabelPreselected = !selection && !this.active;
    if (selection) this.#putEntity({ ...selection, label });
    else if (this.active && this.active.label !== label) {
      this.#putEntity({ ...this.active, label }, this.active);
      if (amendsLastEdit && this.history.length > 1) this.history.pop();
    }
    this.render();
  }

  /** Revert the last edit, and return whether there was one. */
  undo() {
    if (!this.history.length) return false;
    this.load(this.text, this.history.pop(), this.history);
    return true;
  }

  /** Handle a navigation or editing key, and return whether it was one. */
  handleKey(event) {
    const { key, code, shiftKey } = event;
    const direction = { ArrowLeft: -1, ArrowRight: 1, Home: -1, End: 1 }[key];
    const startDirection = { BracketLeft: -1, BracketRight: 1 }[code] ?? { "[": -1, "]": 1 }[key];
    if (!this.text) return false;
    if (direction) {
      const boundaries = !key.startsWith("Arrow") ? [0, this.#characters.length]
        : event.ctrlKey || event.altKey ? findBoundaries(this.text, "word") : this.#graphemeBoundaries;
      if (this.active && shiftKey) this.#moveBoundary("end", boundaries, direction);
      else this.#moveCaret(boundaries, direction, shiftKey);
    } else if (key === "ArrowUp" || key === "ArrowDown") {
      const index = this.entities.indexOf(this.active);
      const next = key === "ArrowDown" ? index + 1 : Math.max(index, 0) - 1;
      this.active = this.entities.at(next % this.entities.length) ?? null;
      this.#caret = null;
    } else if (startDirection && this.active) {
      this.#moveBoundary("start", this.#graphemeBoundaries, startDirection);
    } else if ((key === "Delete" || key === "Backspace") && this.active) {
      this.#removeEntity(this.active);
    } else if (key === "Escape") {
      this.#placeCaret(this.active?.end ?? this.#caret?.focus ?? 0);
    } else {
      return false;
    }
    this.render();
    (this.active ? this.element.querySelector(".active") : this.caretElement).scrollIntoView({ block: "nearest" });
    return true;
  }

  render() {
    const createMark = (entity, children) => this.#createMark(entity, children);
    this.element.replaceChildren(...renderEntities(this.text, this.entities, createMark));
    this.caretElement.hidden = !this.#caret || Boolean(this.active);
    if (!this.caretElement.hidden) {
      showSelection(this.element, this.#caret.anchor, this.#caret.focus);
      const range = new Range();
      range.setStart(...convertToPosition(this.element, this.#caret.focus));
      const [box, origin] = [range.getBoundingClientRect(), this.element.getBoundingClientRect()];
      Object.assign(this.caretElement.style, {
        left: `${box.left - origin.left - 1}px`, top: `${box.top - origin.top}px`, height: `${box.height}px`,
      });
    }
    this.onChange();
  }

  #createMark(entity, children) {
    const remove = createElement("button", { className: "remove", tabIndex: -1 });
    remove.ariaLabel = remove.title = formatMessage("remove", { name: this.getText(entity) });
    const [start, end] = ["start", "end"].map((side) => createElement("span", {
      className: `handle ${side}`, onpointerdown: (event) => this.#dragBoundary(event, entity, side),
    }));
    const tag = createElement("small", {}, entity.label, remove);
    const className = entity === this.active ? "entity active" : "entity";
    const mark = createElement("mark", { className }, start, ...children, tag, end);
    mark.onclick = (event) => {
      event.stopPropagation();
      if (event.target === remove) this.#removeEntity(entity);
      else this.active = entity;
      this.render();
      this.element.focus({ preventScroll: true });
    };
    return applyColor(mark, entity.label, this.labels);
  }

  #handleMouseUp({ target, detail }) {
    if (target.closest?.("button")) return;
    const selection = this.getSelection();
    const isOnEntity = Boolean(target.closest?.("#text .entity"));
    if (selection && this.currentLabel && !(detail > 1 && isOnEntity)) {
      // Selecting across one entity corrects its boundaries, and keeps its type.
      const replaced = this.entities.filter((other) => this.#conflicts(selection, other));
      const keepsLabel = replaced.length === 1 && !this.#isLabelPreselected;
      this.#putEntity({ ...selection, label: keepsLabel ? replaced[0].label : this.currentLabel });
      if (this.#isLabelPreselected) this.active = null;
      this.#isLabelPreselected = false;
    } else if (this.element.contains(target) && !isOnEntity) {
      this.active = null;
    } else {
      return;
    }
    this.#caret = null;
    // Rendering replaces the text nodes, which would cancel a double click in progress.
    if (selection || this.element.querySelector(".active") || !this.caretElement.hidden) this.render();
  }

  #dragBoundary(event, entity, side) {
    event.preventDefault();
    const handle = event.currentTarget;
    let moved = entity;
    handle.setPointerCapture(event.pointerId);
    handle.onpointermove = ({ clientX, clientY }) => {
      const candidate = { ...entity, [side]: getOffsetAtPoint(this.element, clientX, clientY) ?? moved[side] };
      if (candidate.start < candidate.end) moved = candidate;
      showSelection(this.element, moved.start, moved.end);
    };
    handle.onlostpointercapture = () => {
      this.active = entity;
      if (moved[side] !== entity[side]) this.#putEntity(moved, entity);
      getSelection().removeAllRanges();
      this.render();
      this.element.focus({ preventScroll: true });
    };
  }

  #placeCaret(focus, anchor = focus) {
    this.active = null;
    this.#caret = { anchor, focus };
  }

  #moveCaret(boundaries, direction, extendsSelection) {
    if (this.active && boundaries === this.#graphemeBoundaries) {
      return this.#placeCaret(direction > 0 ? this.active.end : this.active.start);
    }
    const { anchor, focus } = this.#caret ?? { anchor: 0, focus: 0 };
    const next = stepToBoundary(boundaries, focus, direction);
    return this.#placeCaret(next, extendsSelection ? anchor : next);
  }

  #moveBoundary(side, boundaries, direction) {
    let offset = this.active[side];
    let next;
    // Skip white space, which `#putEntity` would trim again.
    while ((next = stepToBoundary(boundaries, offset, direction)) !== offset) {
      offset = next;
      if (this.#characters[side === "start" ? offset : offset - 1]?.trim()) break;
    }
    if (offset !== this.active[side]) this.#putEntity({ ...this.active, [side]: offset }, this.active);
  }

  #conflicts(span, other) {
    return overlaps(span, other) && !(this.allowsNesting && isNested(span, other));
  }

  /** Add an entity in place of `replaced` and of those that it newly conflicts with. */
  #putEntity({ start, end, label }, replaced = null) {
    while (start < end && !this.#characters[start].trim()) start += 1;
    while (start < end && !this.#characters[end - 1].trim()) end -= 1;
    if (start >= end) return;
    const entity = { start, end, label };
    const wasNested = (other) => replaced && isNested(replaced, other) && isNested(entity, other);
    const kept = this.entities.filter(
      (other) => other !== replaced && (wasNested(other) || !this.#conflicts(entity, other)),
    );
    this.history.push(this.entities);
    this.entities = [...kept, entity].sort(compareEntities);
    this.active = entity;
    this.#caret = null;
    getSelection().removeAllRanges();
  }

  #removeEntity(entity) {
    this.history.push(this.entities);
    this.entities = this.entities.filter((other) => other !== entity);
    this.#placeCaret(entity.start);
  }
}
