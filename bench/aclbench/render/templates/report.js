"use strict";

const UNITS = new Map(["KiB", "MiB", "GiB", "TiB", "PiB"].map((unit, place) => [unit, 1024 ** (place + 1)]));
const DTYPES = new Map(Object.entries(JSON.parse(document.body.dataset.dtypes)));
const FORMULA = new RegExp(`^(?:${document.body.dataset.formula})`);
const PICKERS = ["operator", "dtype", "SoC", "verdict", "status"];
const collator = new Intl.Collator("en", { numeric: true });
const operators = new Set(); // of the whole page, in lower case

// A numeric cell as its number and the rest: "1,888", "+15%", "*2.01", "0.940 -", or only "error".
function figureIn(cell) {
  if (cell.dataset.n) return { number: cell.dataset.n, rest: "" };
  const found = /^(\*?)([-+]?\d[\d,]*(?:\.\d+)?%?)(\s.*)?$/s.exec(cell.textContent);
  if (!found) return { number: "", rest: cell.textContent };
  return { number: found[2].replace(/[+,]/g, ""), rest: (found[1] + (found[3] ?? "")).trim() };
}

function sorted(rows, column, numeric, sign) {
  function keyOf(cell) {
    if (!numeric) return cell.textContent || null;
    const { number, rest } = figureIn(cell);
    return number ? parseFloat(number) * (UNITS.get(rest) ?? 1) : null;
  }
  const keyed = rows.map((row) => [keyOf(row.element.cells[column]), row]);
  // Blanks go last in either direction.
  keyed.sort(([a], [b]) =>
    a === null || b === null ? (a === null) - (b === null) : sign * (numeric ? a - b : collator.compare(a, b)),
  );
  return keyed.map(([, row]) => row);
}

// The tests that a row must pass. Operators are alternatives to each other, and so are dtypes.
function testsOf(typed) {
  const named = { operator: [], dtype: [] };
  const tests = [];
  const literal = (word) => word.replace(/[^\w]/g, "\\$&");
  for (const word of typed.toLowerCase().split(/\s+/).filter(Boolean)) {
    if (operators.has(word)) named.operator.push(word);
    else if (DTYPES.has(word)) named.dtype.push(DTYPES.get(word));
    else {
      // The start of a case id, such as "tanh_" or "tanh/float16", does not find Hardtanh.
      const part = new RegExp((operators.has(word.split(/[_/]/)[0]) ? "(?<![a-z])" : "") + literal(word));
      tests.push((row) => part.test(row.text));
    }
  }
  for (const [facet, names] of Object.entries(named).filter(([, names]) => names.length)) {
    const whole = new RegExp(`(?<![a-z0-9])(?:${names.map(literal).join("|")})(?![a-z0-9])`);
    tests.push((row) => row.facets[facet]?.some((has) => names.includes(has.toLowerCase())) ?? whole.test(row.text));
  }
  return tests;
}

// What stands beside a number goes into a column of its own, so that the number stays one.
function csvOf(headings, rows) {
  const text = (value) => {
    const guarded = FORMULA.test(value) ? `'${value}` : value;
    return guarded && `"${guarded.replaceAll('"', '""')}"`;
  };
  const columns = headings.flatMap((heading, column) => {
    const name = heading.textContent.replaceAll("\n", " ");
    const cells = rows.map((row) => row.element.cells[column]);
    if (!heading.classList.contains("n")) return [[name, ...cells.map((cell) => cell.textContent)].map(text)];
    const figures = cells.map(figureIn);
    const numbers = [text(name), ...figures.map((figure) => figure.number)];
    const rests = figures.map((figure) => figure.rest);
    return rests.some(Boolean) ? [numbers, [`${name} note`, ...rests].map(text)] : [numbers];
  });
  return columns[0].map((_, line) => columns.map((cells) => cells[line]).join(",") + "\r\n").join("");
}

function download(name, csv) {
  const link = document.createElement("a");
  // Without the byte-order mark, Excel reads the file in the system's own encoding.
  link.href = URL.createObjectURL(new Blob(["\ufeff", csv], { type: "text/csv;charset=utf-8" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function pickersOf(facets) {
  return PICKERS.flatMap((name) => {
    const values = [...new Set(facets.flatMap((found) => found[name] ?? []))].sort(collator.compare);
    if (values.length < 2) return [];
    const picker = Object.assign(document.createElement("select"), { name });
    picker.setAttribute("aria-label", name);
    picker.setAttribute("autocomplete", "off");
    picker.append(new Option(`Any ${name}`, ""), ...values.map((value) => new Option(value, value)));
    return [picker];
  });
}

// A narrow screen then folds a case id after a slash, and not in the middle of its size.
function allowFolds(row) {
  for (const cell of row.cells) {
    const [first, ...rest] = cell.textContent.split("/");
    if (!rest.length || cell.childElementCount) continue;
    cell.replaceChildren(first, ...rest.flatMap((part) => ["/", document.createElement("wbr"), part]));
  }
  return row;
}

// Only the rows on show are in the document, which keeps thousands of them quick to filter and sort.
function enliven(box, id) {
  box.id = id;
  const body = box.querySelector("tbody");
  const headings = [...box.querySelectorAll("th")];
  const [input, output, more, all] = [".tools input", "output", ".more", ".all input"].map((part) =>
    box.querySelector(part),
  );
  const facets = JSON.parse(box.dataset.facets);
  const places = box.dataset.facetsOfRows.split(",");
  const rows = [...body.rows].map((element, place) => {
    element.hidden = false;
    const text = [...element.cells].map((cell) => cell.textContent).join("\t");
    return { element, facets: facets[places[place]], text: text.toLowerCase() };
  });
  facets.forEach((found) => found.operator?.forEach((name) => operators.add(name.toLowerCase())));
  const pickers = input ? pickersOf(facets) : [];
  const firstShown = Number(box.dataset.shown);
  let sort = 0; // the column, counted from 1 and negative for descending
  let order = rows;
  let kept = rows;
  let shown = firstShown;

  function sortBy(wanted) {
    if (wanted === sort) return;
    const column = Math.abs(wanted) - 1;
    const heading = headings[column];
    sort = heading ? wanted : 0;
    order = heading ? sorted(rows, column, heading.classList.contains("n"), Math.sign(sort)) : rows;
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    heading?.setAttribute("aria-sort", sort > 0 ? "ascending" : "descending");
  }

  function show() {
    const tests = testsOf(input?.value ?? "");
    for (const { name, value } of pickers) if (value) tests.push((row) => row.facets[name]?.includes(value));
    kept = order.filter((row) => tests.every((test) => test(row)));
    const elements = document.createDocumentFragment();
    kept.slice(0, shown).forEach((row) => elements.append(allowFolds(row.element)));
    body.replaceChildren(elements);
    more.hidden = kept.length <= shown;
    if (output) {
      const count = (n) => n.toLocaleString("en");
      const matching = tests.length ? `${count(kept.length)} matching, ` : "";
      output.value = `${count(rows.length)} rows, ${matching}${count(body.rows.length)} shown`;
    }
  }

  // Each setting that is not at its default.
  function settings() {
    const picked = Object.fromEntries(pickers.map(({ name, value }) => [name, value]));
    const every = { filter: input?.value, ...picked, sort, rows: shown > firstShown && shown, all: all?.checked };
    return Object.entries(every).flatMap(([name, value]) => (value ? [[`${id}.${name}`, value]] : []));
  }

  function restore(parameters) {
    const setting = (name) => parameters.get(`${id}.${name}`) ?? "";
    if (input) input.value = setting("filter");
    for (const picker of pickers) {
      picker.value = setting(picker.name);
      if (picker.selectedIndex < 0) picker.value = "";
    }
    if (all) all.checked = Boolean(setting("all"));
    sortBy(Number(setting("sort")));
    shown = Math.max(firstShown, Number(setting("rows")) || 0);
    show();
    if (settings().length) box.closest("details")?.setAttribute("open", "");
  }

  function on(control, event, change) {
    control?.addEventListener(event, () => {
      change?.();
      show();
      writeAddress(id);
    });
  }

  headings.forEach((heading, place) => {
    const button = heading.querySelector("button");
    if (!button) return;
    button.disabled = false;
    const column = place + 1;
    on(heading, "click", () => sortBy(sort === column ? -column : sort === -column ? 0 : column));
  });
  [input, ...pickers].forEach((control) => on(control, "input", () => (shown = firstShown)));
  on(more.querySelector("button"), "click", () => (shown *= 4));
  on(all, "change");
  const save = box.querySelector(".download");
  save.addEventListener("click", () => download(`${id}.csv`, csvOf(headings, kept)));
  save.hidden = rows.length === 0;
  if (input) {
    input.after(...pickers);
    input.parentElement.hidden = false;
  }
  return { settings, restore };
}

const tables = [...document.querySelectorAll("section")].flatMap((section) =>
  [...section.querySelectorAll(".table")].map((box, place) => enliven(box, `${section.id}-${place + 1}`)),
);
const links = [...document.querySelectorAll("nav a")].map((link) => [link, link.hash.slice(1)]);

// The fragment is a place on the page and then the tables' settings: #cases-1&cases-1.filter=add&cases-1.sort=-3
function fragmentOf(place) {
  const settings = String(new URLSearchParams(tables.flatMap((table) => table.settings())));
  return `#${place}${settings && "&"}${settings}`;
}

function updateLinks() {
  links.forEach(([link, place]) => link.setAttribute("href", fragmentOf(place)));
}

function writeAddress(place) {
  updateLinks();
  history.replaceState("visited", "", fragmentOf(place));
}

function readAddress() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  tables.forEach((table) => table.restore(parameters));
  updateLinks();
}

// After a reload or Back, the browser itself returns to where the reader was, though Firefox may stay at the top.
function arrive(event) {
  if (history.state && (event.type === "hashchange" || scrollY > 0)) return;
  goTo(location.hash.slice(1).split("&")[0]);
  history.replaceState("visited", "");
}

function goTo(id) {
  const place = id && document.getElementById(id);
  if (!place) return;
  place.tabIndex = -1;
  place.focus({ preventScroll: true });
  place.scrollIntoView();
}

// A link to the fragment that the address already has changes nothing, so no event would follow it.
links.forEach(([link, place]) => link.addEventListener("click", () => link.hash === location.hash && goTo(place)));
addEventListener("hashchange", readAddress);
addEventListener("hashchange", arrive);
addEventListener("load", arrive); // only then do the pictures have their heights

for (const figure of document.querySelectorAll("figure")) {
  const [enlarge, frame, image] = ["input", ".picture", "img"].map((part) => figure.querySelector(part));
  // The point that was clicked stays where it is.
  image.addEventListener("click", ({ clientX, clientY }) => {
    const before = image.getBoundingClientRect();
    enlarge.checked = !enlarge.checked;
    const after = image.getBoundingClientRect();
    const scale = after.width / before.width;
    frame.scrollLeft += after.left + (clientX - before.left) * scale - clientX;
    scrollBy(0, after.top + (clientY - before.top) * scale - clientY);
  });
}

readAddress();
