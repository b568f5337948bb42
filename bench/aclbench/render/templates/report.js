"use strict";

const UNITS = { KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40, PiB: 2 ** 50 };
const collator = new Intl.Collator("en", { numeric: true });

// "1,888", "0.940 -" and "1.5 MiB" are numbers; a blank is null.
function numberIn(text) {
  const [digits, unit] = text.replaceAll(",", "").split(" ");
  const value = parseFloat(digits);
  return Number.isNaN(value) ? null : value * (UNITS[unit] ?? 1);
}

// Only the rows on show are in the document, which keeps thousands of them quick to filter and sort.
function enliven(box) {
  const body = box.querySelector("tbody");
  const headings = [...box.querySelectorAll("th")];
  const tools = box.querySelector(".tools");
  const more = box.querySelector(".more");
  const rows = [...body.rows].map((element) => {
    const cells = [...element.cells].map((cell) => cell.textContent);
    return { element, cells, text: cells.join("\t").toLowerCase() };
  });
  const firstShown = Number(box.dataset.shown);
  let order = rows;
  let words = [];
  let shown = firstShown;

  function show() {
    const kept = order.filter((row) => words.every((word) => word.test(row.text)));
    const elements = kept.slice(0, shown).map((row) => row.element);
    elements.forEach((element) => (element.hidden = false));
    body.replaceChildren(...elements);
    more.hidden = kept.length <= shown;
    if (tools) {
      const count = (n) => n.toLocaleString("en");
      const matching = words.length ? `${count(kept.length)} matching, ` : "";
      tools.querySelector("output").value = `${count(rows.length)} rows, ${matching}${count(elements.length)} shown`;
    }
  }

  function sortBy(heading, column) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    const numeric = heading.classList.contains("n");
    const keyed = rows.map((row) => [numeric ? numberIn(row.cells[column]) : row.cells[column] || null, row]);
    // Blanks go last in either direction.
    keyed.sort(([a], [b]) =>
      a === null || b === null ? (a === null) - (b === null) : sign * (numeric ? a - b : collator.compare(a, b)),
    );
    order = keyed.map(([, row]) => row);
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    show();
  }

  headings.forEach((heading, column) => heading.addEventListener("click", () => sortBy(heading, column)));
  more.querySelector("button").addEventListener("click", () => {
    shown *= 4;
    show();
  });
  if (tools) {
    tools.hidden = false;
    tools.querySelector("input").addEventListener("input", (event) => {
      // A word matches from its start, so that "tanh float16" finds neither Hardtanh nor bfloat16.
      const typed = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
      words = typed.map(
        (word) => new RegExp((/^[a-z]/.test(word) ? "(?<![a-z])" : "") + word.replace(/[^\w]/g, "\\$&")),
      );
      shown = firstShown;
      show();
    });
  }
  show();
}

document.querySelectorAll(".table").forEach(enliven);
