// Conversions between code point offsets and DOM positions, for text from `renderEntities`.

export const countCodePoints = (text) => [...text].length;

/** Return the offsets between the segments of `text`, including 0 and its length. */
export function findBoundaries(text, granularity) {
  const boundaries = [0];
  for (const { segment } of new Intl.Segmenter("zh", { granularity }).segment(text)) {
    boundaries.push(boundaries.at(-1) + countCodePoints(segment));
  }
  return boundaries;
}

/** Return the nearest boundary before (`direction` -1) or after (1) `offset`. */
export function stepToBoundary(boundaries, offset, direction) {
  const next = direction > 0
    ? boundaries.find((boundary) => boundary > offset)
    : boundaries.findLast((boundary) => boundary < offset);
  return next ?? offset;
}

function listTextNodes(container) {
  const walker = document.createTreeWalker(container, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) {
    if (walker.currentNode.startOffset !== undefined) nodes.push(walker.currentNode);
  }
  return nodes;
}

const getEndOffset = (node) => node.startOffset + countCodePoints(node.data);

/** A position in a type's tag, or outside `container`, maps to the next character of the text. */
export function convertToOffset(container, node, nodeOffset) {
  const nodes = listTextNodes(container);
  if (nodes.includes(node)) return node.startOffset + countCodePoints(node.data.slice(0, nodeOffset));
  const range = new Range();
  range.setStart(node, nodeOffset);
  const next = nodes.find((other) => range.comparePoint(other, 0) >= 0);
  return next ? next.startOffset : getEndOffset(nodes.at(-1));
}

/** Return [node, UTF-16 offset]. Between two nodes, `isEnd` chooses the earlier one. */
export function convertToPosition(container, offset, isEnd = false) {
  const nodes = listTextNodes(container);
  const node = nodes.find((node) => offset < getEndOffset(node) + isEnd) ?? nodes.at(-1);
  return [node, [...node.data].slice(0, offset - node.startOffset).join("").length];
}

export function getOffsetAtPoint(container, x, y) {
  if (document.caretPositionFromPoint) {
    const position = document.caretPositionFromPoint(x, y);
    return position && convertToOffset(container, position.offsetNode, position.offset);
  }
  const range = document.caretRangeFromPoint(x, y);
  return range && convertToOffset(container, range.startContainer, range.startOffset);
}

/** Return the browser's selection as {start, end}, or null if it is empty or elsewhere. */
export function readSelection(container) {
  const selection = getSelection();
  if (selection.isCollapsed || !container.contains(selection.anchorNode) || !listTextNodes(container).length) {
    return null;
  }
  const range = selection.getRangeAt(0);
  const start = convertToOffset(container, range.startContainer, range.startOffset);
  const end = convertToOffset(container, range.endContainer, range.endOffset);
  return start < end ? { start, end } : null;
}

export function showSelection(container, anchor, focus) {
  if (anchor === focus) return getSelection().removeAllRanges();
  getSelection().setBaseAndExtent(
    ...convertToPosition(container, Math.min(anchor, focus)),
    ...convertToPosition(container, Math.max(anchor, focus), true),
  );
}
