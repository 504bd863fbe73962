for (const heading of document.querySelectorAll("table.sortable th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const ascending = heading.getAttribute("aria-sort") !== "ascending";
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const figure = (row) => parseFloat(text(row).replace(/,|^<=/g, ""));
    const compare = (a, b) => {
      const unknown = Number.isNaN(figure(a)) - Number.isNaN(figure(b));
      const order = figure(a) - figure(b) || text(a).localeCompare(text(b));
      return unknown || (ascending ? order : -order);
    };
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    body.append(...[...body.rows].sort(compare));
  });
}
