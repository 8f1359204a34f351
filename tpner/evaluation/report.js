"use strict";
const banner = document.getElementById("filter");
const filterButtons = document.querySelectorAll("button[data-type], button[data-cell]");

/** Show only the mistakes of the type or confusion cell of `button`, or all if it is null. */
function applyFilter(button) {
  const { type, cell } = button?.dataset ?? {};
  for (const group of document.querySelectorAll("details")) {
    let visibleCount = 0;
    for (const mistake of group.querySelectorAll("tbody")) {
      const data = mistake.dataset;
      const isMatch = cell ? data.cell === cell : data.gold === type || data.predicted === type;
      mistake.hidden = Boolean(button) && !isMatch;
      visibleCount += !mistake.hidden;
    }
    group.querySelector(".count").textContent = visibleCount;
    group.hidden = Boolean(button) && !visibleCount;
  }
  for (const other of filterButtons) other.setAttribute("aria-pressed", other === button);
  banner.hidden = !button;
  banner.querySelector("strong").textContent = button?.title ?? "";
  if (button) document.getElementById("mistakes").scrollIntoView();
}

for (const button of filterButtons) {
  button.onclick = () => applyFilter(button.getAttribute("aria-pressed") === "true" ? null : button);
}
banner.querySelector("button").onclick = () => applyFilter(null);
for (const link of document.querySelectorAll("nav a")) link.onclick = () => applyFilter(null);
