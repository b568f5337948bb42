"use strict";

const UNITS = new Map(["KiB", "MiB", "GiB", "TiB", "PiB"].map((unit, place) => [unit, 1024 ** (place + 1)]));
const COUNTS = new Map([["", 1], ...["ki", "mi", "gi", "ti"].map((unit, place) => [unit, 1024 ** (place + 1)])]);
// Between two chips a table says the first of each, and on one chip the second.
const SYNONYMS = [["slower", "regressed"], ["faster", "improved"]];
const DTYPES = new Map(Object.entries(JSON.parse(document.body.dataset.dtypes)));
const FORMULA = new RegExp(`^(?:${document.body.dataset.formula})`);
const PICKERS = ["operator", "dtype", "SoC", "verdict", "status"];
const collator = new Intl.Collator("en", { numeric: true });
const operators = new Set(); // of the whole page, in lower case
const entryPoints = new Set();

// A numeric cell as its number and the rest: "1,888", "+15%", "*2.01", "1.5 MiB", or only "error".
function figureIn(cell) {
  const { n, verdict } = cell.dataset;
  const found = /^(\*?)([-+]?\d[\d,]*(?:\.\d+)?)(%?)(\s.*)?$/s.exec(cell.textContent);
  if (!found) return { number: n ?? "", rest: n ? "" : cell.textContent };
  const [, star, digits, percent, after = ""] = found;
  const rest = verdict ?? (star + (n && /^ ([KMGTP]i)?B$|^ ms$/.test(after) ? "" : after)).trim();
  return { number: (n ?? digits.replace(/[+,]/g, "")) + percent, rest };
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

// A row that does not say which entry point it called has that of its operator and form.
function entryPointTest(word) {
  const typed = word.replace(/getworkspacesize$/, "");
  const whole = entryPoints.has(typed) || operators.has(typed.replace(/^aclnn(inplace)?/, ""));
  return ({ facets, names }) => {
    const op = facets.operator?.[0].toLowerCase();
    const api = facets.api?.[0].toLowerCase() ?? (op && `aclnn${names.startsWith(`${op}_`) ? "inplace" : ""}${op}`);
    return (whole ? api === typed : api?.startsWith(typed)) || names.includes(word);
  };
}

// "4Mi" is where a plot's axis has the case, and "T=2Ki" one of its named sizes.
function sizeTest(word, name = "", digits, unit = "") {
  const count = digits.replaceAll(",", "") * COUNTS.get(unit);
  const whole = new RegExp(`(?<![${name ? "\\w" : "\\d"}.])${name}${count}(?![\\d.])`);
  return (row) => (row.x && !name ? row.x === count : whole.test(row.names)) || row.text.split(/\s/).includes(word);
}

// The tests that a row must pass. Operators are alternatives to each other, and so are dtypes.
function testsOf(typed) {
  const named = { operator: [], dtype: [] };
  const tests = [];
  const literal = (word) => word.replace(/[^\w]/g, "\\$&");
  // "16 MiB" is one word.
  for (const word of typed.toLowerCase().match(/[\d.]+ (?:[kmgtp]i)?b(?!\S)|\S+/g) ?? []) {
    const size = /^(\w+=)?(\d+(?:,\d{3})*)([kmgt]i)?$/.exec(word);
    const bytes = /^([\d.]+) ?((?:[kmgtp]i)?b)$/.exec(word);
    const verdicts = SYNONYMS.find((words) => words.includes(word));
    if (operators.has(word)) named.operator.push(word);
    else if (DTYPES.has(word)) named.dtype.push(DTYPES.get(word));
    else if (verdicts) tests.push((row) => row.text.includes(word) || verdicts.some((v) => row.verdicts.includes(v)));
    else if (word.startsWith("aclnn") && word !== "aclnn") tests.push(entryPointTest(word));
    else if (size && (size[1] || size[3] || word.includes(","))) tests.push(sizeTest(...size));
    else if (bytes) tests.push((row) => `\t${row.text}\t`.includes(`\t${bytes[1]} ${bytes[2]}\t`));
    else {
      // The start of a case id, such as "tanh_" or "tanh/float16", does not find Hardtanh.
      const part = new RegExp((operators.has(word.split(/[_/]/)[0]) ? "(?<![a-z])" : "") + literal(word));
      tests.push((row) => part.test(row.text) || part.test(row.names) || row.verdicts.includes(word));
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
    const name = heading.dataset.savedAs ?? heading.textContent.replaceAll("\n", " ");
    const cells = rows.map((row) => row.element.cells[column]);
    if (!heading.classList.contains("n")) return [[name, ...cells.map((cell) => cell.textContent)].map(text)];
    const figures = cells.map(figureIn);
    const numbers = [text(name), ...figures.map((figure) => figure.number)];
    const rests = figures.map((figure) => figure.rest);
    const kind = cells.some((cell) => cell.dataset.verdict) ? "verdict" : "note";
    return rests.some(Boolean) ? [numbers, [`${name} ${kind}`, ...rests].map(text)] : [numbers];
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
  const [input, output, more, all, narrowed] = [".tools input", "output", ".more", ".all input", ".only"].map((part) =>
    box.querySelector(part),
  );
  const facets = JSON.parse(box.dataset.facets);
  const places = box.dataset.facetsOfRows.split(",");
  const worded = headings.map((heading) => !heading.classList.contains("n"));
  const rows = [...body.rows].map((element, place) => {
    element.hidden = false;
    const texts = [...element.cells].map((cell) => cell.textContent.toLowerCase());
    const own = facets[places[place]];
    const { x = "", sizes = "" } = element.dataset;
    const names = [...texts.filter((_, column) => worded[column]), x, sizes.toLowerCase()].join("\t");
    const verdicts = [...(own.verdict ?? []), ...(own.words ?? [])];
    return { element, place, facets: own, verdicts, x: Number(x), text: texts.join("\t"), names };
  });
  for (const found of facets) {
    found.operator?.forEach((name) => operators.add(name.toLowerCase()));
    found.api?.forEach((name) => entryPoints.add(name.toLowerCase()));
  }
  const pickers = input ? pickersOf(facets) : [];
  const firstShown = Number(box.dataset.shown);
  let sort = 0; // the column, counted from 1 and negative for descending
  let order = rows;
  let kept = rows;
  let shown = firstShown;
  let only = new Set(); // the places of the rows that a picture has led to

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
    if (only.size) tests.push((row) => only.has(row.place));
    if (narrowed) {
      narrowed.hidden = !only.size;
      narrowed.firstChild.textContent = `Only the ${only.size > 1 ? "rows" : "row"} of a picture's mark.`;
    }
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
    every.only = [...only].join(" ");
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
    const wanted = (narrowed && setting("only").match(/\d+/g)) ?? [];
    only = new Set(wanted.map(Number).filter((place) => place < rows.length));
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
  function widen() {
    shown = firstShown;
    only.clear();
  }
  [input, ...pickers].forEach((control) => on(control, "input", widen));
  on(narrowed?.querySelector("button"), "click", widen);
  on(more.querySelector("button"), "click", () => (shown *= 4));
  on(all, "change");
  const save = box.querySelector(".download");
  save.addEventListener("click", () => download(`${id}.csv`, csvOf(headings, kept)));
  save.hidden = rows.length === 0;
  if (input) {
    input.after(...pickers);
    input.parentElement.hidden = false;
  }
  return { id, number: box.dataset.number, settings, restore };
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

// Of some rows of a table, with no filter to hide them.
function fragmentOfRows(number, places) {
  const { id } = tables.find((table) => table.number === String(number));
  const others = tables.flatMap((table) => (table.id === id ? [] : table.settings()));
  return `#${id}&${new URLSearchParams([...others, [`${id}.only`, places.join(" ")]])}`;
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


readAddress();
