"use strict";

// Each body of a table is sorted on its own, so that rows stay on their side of the bar.
for (const heading of document.querySelectorAll("table.sortable thead th")) {
  heading.addEventListener("click", () => {
    const ascending = heading.getAttribute("aria-sort") !== "ascending";
    const text = (row) => row.cells[heading.cellIndex].dataset.sort ?? row.cells[heading.cellIndex].textContent;
    const figure = (row) => parseFloat(text(row).replace(/[,$#]|^<=/g, ""));
    const compare = (a, b) => {
      const unknown = Number.isNaN(figure(a)) - Number.isNaN(figure(b));
      const order = figure(a) - figure(b) || text(a).localeCompare(text(b));
      return unknown || (ascending ? order : -order);
    };
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    for (const body of heading.closest("table").tBodies) body.append(...[...body.rows].sort(compare));
  });
}

// Phones hide their scroll bars, so a box says in words when it holds more. Changing its size from
// inside the observer would be reported as an error, hence the wait for the next frame.
const overflowWatcher = new ResizeObserver((entries) => {
  requestAnimationFrame(() => {
    for (const { target } of entries) target.classList.toggle("overflows", target.scrollWidth > target.clientWidth + 1);
  });
});
for (const box of document.querySelectorAll(".scroll")) overflowWatcher.observe(box);

for (const code of document.querySelectorAll("pre")) {
  const button = Object.assign(document.createElement("button"), { className: "copy", textContent: "Copy" });
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  code.before(button);
}
