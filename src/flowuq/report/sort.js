// Sorts by the unrounded values. Empty cells stay last either way.
const table = document.getElementById("runs");
const headings = [...table.tHead.rows[0].cells];
headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...table.tBodies[0].rows];
  const value = (row) => row.cells[column].dataset.value;
  const numeric = rows.every((row) => !Number.isNaN(Number(value(row))));
  const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
  rows.sort((a, b) => !value(a) - !value(b) || sign * compare(value(a), value(b)));
  table.tBodies[0].append(...rows);
}));
